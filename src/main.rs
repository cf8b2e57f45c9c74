use std::process::ExitCode;

fn main() -> ExitCode {
    sqlite_rescue::cli::run()
}
