//! Connections to an output, set up so that the SQL in it can reach nothing else and cannot run for ever.

mod application;
mod authorizer;
mod budget;
mod collations;
mod dialect;
mod encrypted_scratch;
mod failure;
mod functions;
pub mod header;
mod limits;
mod math;
mod quadratic;
mod scratch;
mod statement;
mod store;
mod store_file;
mod streams;
mod text;
mod vfs;

use std::cell::{Cell, OnceCell};
use std::ffi::CStr;
use std::hash::{BuildHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub use application::Application;
use authorizer::Authorizer;
pub use authorizer::Control;
pub use budget::TimeSpent;
use budget::{Meter, STEPS_PER_TICK};
pub use collations::{FIRST, LAST, collation_of};
pub use dialect::Dialect;
pub use failure::{Failure, OVER_BUDGET, Outcome};
use limits::Limits;
#[cfg(feature = "cli")]
pub use limits::allow_heap_cap;
pub use limits::{MAX_VALUE_BYTES, lift_heap_cap};
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::limits::Limit;
use rusqlite::types::{FromSql, Null, ValueRef};
use rusqlite::{Connection, OpenFlags, Row, ffi};
pub use statement::Statement;
use store::Store;
pub use streams::Streams;
pub use text::{exact_literal, list, lossy_text, quote_text, text_value};
use vfs::Vfs;

use crate::codec::Codec;
use crate::format::{Encoding, Value, quote_identifier};

/// The most columns that the bundled SQLite allows in a table or an index.
pub const MAX_COLUMNS: usize = 2000;
/// Holds the interior pages of a draft, and the leaves that look-ups keep coming back to.
const DRAFT_CACHE_KIB: u32 = 12_000;
/// An encrypted draft cannot be mapped, and a page that has left its cache must be decrypted again.
const ENCRYPTED_DRAFT_CACHE_KIB: u32 = 64_000;

/// Where an output is, and what connections to it should be like.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub path: &'a Path,
    /// Its name in errors.
    pub shown_as: &'a Path,
    /// Where SQLite's temporary files go.
    pub work_dir: &'a Path,
    pub time_spent: &'a TimeSpent,
    pub application: &'a Application,
    pub dialect: Dialect,
    /// How its pages are stored, if not as SQLite writes them.
    pub codec: Option<&'a Codec>,
}

impl<'a> Target<'a> {
    /// For the bundled SQLite as it is.
    pub fn new(path: &'a Path, shown_as: &'a Path, work_dir: &'a Path, time_spent: &'a TimeSpent) -> Self {
        static UNKNOWN: Application = Application { extensions: Vec::new(), overrides_nocase: false };
        Self { path, shown_as, work_dir, time_spent, application: &UNKNOWN, dialect: Dialect::default(), codec: None }
    }

    pub fn for_application(self, application: &'a Application) -> Self {
        Self { application, ..self }
    }

    pub fn stored_by(self, codec: Option<&'a Codec>) -> Self {
        Self { codec, ..self }
    }

    pub fn is_encrypted(&self) -> bool {
        self.codec.and_then(Codec::cipher).is_some()
    }

    pub fn in_dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }
}

/// A connection in which triggers do not fire and foreign keys are not enforced.
pub struct Db {
    // Declared before the file system and the authorizer that it uses, so that it closes first.
    connection: Connection,
    authorizer: Box<Authorizer>,
    vfs: Box<Vfs>,
    shown_as: Arc<Path>,
    meter: Meter,
    file_bytes: u64,
    encoding: Encoding,
    dialect: Dialect,
    /// The functions that can take quadratic time have been replaced.
    has_guards: Cell<bool>,
    has_extensions: bool,
    /// The collations that need no stand-in, once the others get one.
    real_collations: OnceCell<Arc<Vec<String>>>,
}

impl Db {
    /// Opens the output for writing. Nothing is synced: whoever publishes the file does that once.
    pub fn open(target: Target<'_>) -> Outcome<Self> {
        let store = Store::writable(target.path, target.codec).map_err(|error| Failure::io(target.shown_as, &error))?;
        Self::connect(target, Some(store))
    }

    /// Opens the output for one long write without a journal. No other connection may be open meanwhile.
    pub fn load(target: Target<'_>) -> Outcome<Self> {
        // Imposter tables need nothing of the application's.
        let plain = Target::new(target.path, target.shown_as, target.work_dir, target.time_spent);
        let db = Self::open(plain.stored_by(target.codec))?;
        db.run("PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE")?;
        Ok(db)
    }

    /// Opens a draft of the output: it can be changed freely, but no change reaches the file and no lock is taken.
    pub fn draft(target: Target<'_>) -> Outcome<Self> {
        let store =
            Store::read_only(target.path, target.codec).map_err(|error| Failure::io(target.shown_as, &error))?;
        let db = Self::connect(target, Some(store))?;
        let cache = if target.is_encrypted() { ENCRYPTED_DRAFT_CACHE_KIB } else { DRAFT_CACHE_KIB };
        db.run(&format!("PRAGMA cache_size = -{cache}"))?;
        db.run("PRAGMA journal_mode = MEMORY; PRAGMA cache_spill = OFF; PRAGMA mmap_size = 2000000000; BEGIN")?;
        Ok(db)
    }

    /// Opens an empty database in memory.
    pub fn scratch(target: Target<'_>) -> Outcome<Self> {
        Self::connect(target, None)
    }

    fn connect(target: Target<'_>, store: Option<Store>) -> Outcome<Self> {
        let path = Path::new(if store.is_some() { "output" } else { ":memory:" });
        let vfs = Vfs::register(target.work_dir, store, target.codec.and_then(Codec::cipher));
        let shown_as = Arc::from(target.shown_as);
        let file_bytes = target.path.metadata().map_or(0, |metadata| metadata.len());
        let encoding = header::read(target).ok().and_then(|header| header.encoding()).unwrap_or_default();
        let meter = Meter::new(target.time_spent);
        let connection = guarded(path, &vfs, meter.clone()).map_err(|error| Failure::new(&shown_as, error, 0))?;
        let (dialect, has_guards, real_collations) = (target.dialect, Cell::new(false), OnceCell::new());
        let has_extensions = !target.application.extensions.is_empty();
        let db = Self {
            connection,
            authorizer: Box::default(),
            vfs,
            shown_as,
            meter,
            file_bytes,
            encoding,
            dialect,
            has_guards,
            has_extensions,
            real_collations,
        };
        db.apply_dialect()?;
        // Before the rules apply, since an extension may register its tokenizer through `fts3_tokenizer`.
        db.set_up_for(target.application)?;
        db.confine();
        Ok(db)
    }

    fn handle(&self) -> *mut ffi::sqlite3 {
        // SAFETY: the pointer is used only while `self` is borrowed, and never to close the connection.
        unsafe { self.connection.handle() }
    }

    fn failure(&self, error: rusqlite::Error) -> Failure {
        // SAFETY: the connection is open.
        let failure = Failure::new(&self.shown_as, error, unsafe { ffi::sqlite3_system_errno(self.handle()) });
        if self.meter.is_running() { failure.under_budget() } else { failure }
    }

    /// Turns the result of a C call on this connection into an outcome.
    fn status(&self, code: i32) -> Outcome<()> {
        if code == ffi::SQLITE_OK {
            return Ok(());
        }
        // SAFETY: the connection is open, and its message is a C string that lives until the next call.
        let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(self.handle())) };
        let message = message.to_string_lossy().into_owned();
        Err(self.failure(rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(message))))
    }

    /// Runs statements that hold no text from a file, other than quoted names.
    pub fn run(&self, sql: &str) -> Outcome<()> {
        self.connection.execute_batch(sql).map_err(|error| self.failure(error))
    }

    /// Runs one statement, whatever follows it in `sql`, and says how many rows it changed.
    pub fn execute(&self, sql: impl AsRef<[u8]>) -> Outcome<u64> {
        Statement::first_of(self, sql.as_ref(), Encoding::Utf8)?.0.execute(&[])?;
        Ok(self.changes())
    }

    /// Compiles one statement whose text parameters are in `encoding`.
    pub fn prepare(&self, sql: &str, encoding: Encoding) -> Outcome<Statement<'_>> {
        Ok(Statement::first_of(self, sql.as_bytes(), encoding)?.0)
    }

    /// Hands each row of a query to `visit`.
    pub fn each(&self, sql: &str, mut visit: impl FnMut(&Row<'_>) -> rusqlite::Result<()>) -> Outcome<()> {
        let mut walk = || {
            let mut statement = self.connection.prepare(sql)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                visit(row)?;
            }
            Ok(())
        };
        walk().map_err(|error| self.failure(error))
    }

    /// Hands the values of each row of a query to `visit`, with text in UTF-8.
    pub fn each_values(&self, sql: &str, mut visit: impl FnMut(&[Value<'_>])) -> Outcome<()> {
        self.each(sql, |row| {
            let value = |column| {
                row.get_ref(column).map(|value| match value {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => Value::Integer(number),
                    ValueRef::Real(number) => Value::Real(number),
                    ValueRef::Text(bytes) => Value::Text(bytes.into()),
                    ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
                })
            };
            (0..row.as_ref().column_count()).map(value).collect::<Result<Vec<_>, _>>().map(|values| visit(&values))
        })
    }

    /// A number that is the same for two queries with the same answer.
    pub fn fingerprint(&self, sql: &str) -> Outcome<u64> {
        let mut hasher = foldhash::quality::FixedState::with_seed(0).build_hasher();
        self.each_values(sql, |values| {
            values.iter().for_each(|value| match value {
                Value::Null => 0_u8.hash(&mut hasher),
                Value::Integer(number) => (1_u8, number).hash(&mut hasher),
                // Adding zero turns -0.0 into 0.0.
                Value::Real(number) => (2_u8, (number + 0.0).to_bits()).hash(&mut hasher),
                Value::Text(bytes) | Value::Blob(bytes) => (3_u8, bytes).hash(&mut hasher),
            })
        })?;
        Ok(hasher.finish())
    }

    /// The first value of a query.
    pub fn value<T: FromSql>(&self, sql: &str) -> Outcome<T> {
        self.connection.query_row(sql, [], |row| row.get(0)).map_err(|error| self.failure(error))
    }

    pub fn count(&self, sql: &str) -> Outcome<u64> {
        self.value(sql).map(i64::unsigned_abs)
    }

    pub fn has_extensions(&self) -> bool {
        self.has_extensions
    }

    pub fn changes(&self) -> u64 {
        self.connection.changes()
    }

    pub fn configure(&self, option: DbConfig, on: bool) -> Outcome<()> {
        self.connection.set_db_config(option, on).map(drop).map_err(|error| self.failure(error))
    }

    /// Allows work in proportion to the file's size from now on; past that, statements are interrupted.
    pub fn budget(&self, steps_per_byte: u64) -> Outcome<()> {
        self.guard_quadratic_functions()?;
        self.meter.allow(self.file_bytes, steps_per_byte);
        let limits = Limits::of(self.file_bytes);
        limits.cap_heap();
        self.vfs.scratch_bytes.store(limits.scratch, Ordering::Relaxed);
        [(Limit::SQLITE_LIMIT_LENGTH, limits.value), (Limit::SQLITE_LIMIT_VDBE_OP, limits.program)]
            .into_iter()
            .try_for_each(|(limit, most)| self.connection.set_limit(limit, most).map(drop))
            .map_err(|error| self.failure(error))
    }

    /// Whether a draft is as it was opened, going by the schemas.
    pub fn is_as_new(&self, schema_version: u64) -> bool {
        !self.connection.is_autocommit()
            && self.count("PRAGMA schema_version").ok() == Some(schema_version)
            && self.count("SELECT count(*) FROM temp.sqlite_schema").ok() == Some(0)
    }

    /// Defines a function that answers NULL, so that SQL which calls it compiles.
    pub fn stub_function(&self, name: &str) -> Outcome<()> {
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
        self.connection.create_scalar_function(name, -1, flags, |_| Ok(Null)).map_err(|error| self.failure(error))
    }

    /// Makes every virtual table one of an unknown module, which `integrity_check` passes over.
    pub fn drop_modules(&self) -> Outcome<()> {
        // SAFETY: the connection is open, and a null list keeps no module.
        self.status(unsafe { ffi::sqlite3_drop_modules(self.handle(), std::ptr::null_mut()) })
    }

    /// Reserves bytes at the end of each page of a database that is still empty.
    pub fn reserve(&self, bytes: u8) -> Outcome<()> {
        let mut bytes = i32::from(bytes);
        let (main, operation) = (c"main".as_ptr(), ffi::SQLITE_FCNTL_RESERVE_BYTES);
        // SAFETY: this operation reads and writes one int.
        self.status(unsafe { ffi::sqlite3_file_control(self.handle(), main, operation, (&raw mut bytes).cast()) })
    }

    /// Runs a CREATE TABLE that only this connection sees, as a second definition of the tree at `root`.
    /// Unlike a real table, it admits NULL in its key. SQLite's own RBU extension writes indexes this way.
    pub fn create_imposter(&self, root: u32, create: &str) -> Outcome<()> {
        self.run("SELECT 1 FROM sqlite_schema LIMIT 0")?;
        let switch = |on: i32, root: u32| {
            // SAFETY: these are the arguments of this operation: connection, schema name, switch and root page.
            unsafe {
                ffi::sqlite3_test_control(ffi::SQLITE_TESTCTRL_IMPOSTER, self.handle(), c"main".as_ptr(), on, root)
            }
        };
        switch(1, root);
        let outcome = self.run(create);
        switch(0, 0);
        outcome
    }

    /// Changes schema rows through `edit`, and has SQLite read them anew.
    pub fn edit_schema<T>(&self, edit: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.run("PRAGMA writable_schema = ON")?;
        let outcome = edit();
        self.run("PRAGMA writable_schema = RESET")?;
        outcome
    }

    /// Whether only the application has this collation. With stand-ins, none is lacking.
    pub fn lacks_collation(&self, name: &str) -> bool {
        self.lacks(&format!("SELECT 'a' < 'b' COLLATE {}", quote_identifier(name))).is_some()
    }

    /// The collation or function that `sql` needs and that only the application has, in SQLite's words.
    pub fn lacks(&self, sql: &str) -> Option<String> {
        self.prepare(sql, Encoding::Utf8).err().filter(Failure::is_unknown_name).map(|failure| failure.message)
    }
}

fn guarded(path: &Path, vfs: &Vfs, meter: Meter) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags_and_vfs(path, flags, vfs.name())?;
    for (option, on) in [
        (DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false),
        (DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false),
        (DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false),
        (DbConfig::SQLITE_DBCONFIG_DQS_DDL, true),
        (DbConfig::SQLITE_DBCONFIG_DQS_DML, true),
    ] {
        connection.set_db_config(option, on)?;
    }
    connection.progress_handler(STEPS_PER_TICK as i32, Some(move || !meter.affords(STEPS_PER_TICK, Duration::ZERO)))?;
    Ok(connection)
}
