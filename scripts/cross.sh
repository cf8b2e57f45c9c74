# shellcheck shell=bash
# Sourced after setup.sh. Sets up building for other platforms on an x86-64 Debian or Ubuntu.

WINDOWS=x86_64-pc-windows-gnu
ARM=aarch64-unknown-linux-gnu
MACOS=aarch64-apple-darwin
# Given to the last step only, so that the static program shares its dependencies with the ordinary one.
# shellcheck disable=SC2034 # For the scripts that source this.
STATIC=(-C target-feature=+crt-static)
tools=$PWD/target/cross-tools

# Installs these packages of Python's, and puts their programs on the path.
use_python_tools() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
    [[ -x $tools/python/bin/pip ]] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$@"
    PATH=$tools/python/bin:$PATH
}

# Where rustup cannot add a target, the standard library is built from its source, which conda-forge has.
use_rust_target() {
    [[ -d $(rustc --print target-libdir --target "$1") ]] || timeout 300 rustup target add "$1" && return
    local version source
    version=$(rustc -vV | sed -n 's/^release: //p')
    source=$tools/rust-src-$version
    [[ -d $source ]] || micromamba create --yes --quiet --prefix "$source" --channel conda-forge "rust-src=$version"
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library
}

# Gets what building for a target takes. It sets variables, so call it in a subshell.
use_target() {
    use_rust_target "$1"
    case $1 in
    "$WINDOWS") has x86_64-w64-mingw32-gcc || apt_install gcc-mingw-w64-x86-64 ;;
    "$ARM")
        has aarch64-linux-gnu-gcc || apt_install gcc-aarch64-linux-gnu libc6-dev-arm64-cross
        export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
        ;;
    "$MACOS") use_python_tools cargo-zigbuild ziglang ;;
    esac
}
