# shellcheck shell=bash
# Sourced by the other scripts. Installs a C compiler and a Rust toolchain if they are missing, and nothing otherwise.

has() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_build_tools() {
    echo "Installing a C compiler and curl." >&2
    if has apt-get; then
        apt_install gcc libc6-dev curl ca-certificates
    elif has dnf; then
        as_root dnf install -y gcc /usr/bin/curl
    elif has pacman; then
        as_root pacman -S --needed --noconfirm gcc curl
    elif has apk; then
        as_root apk add gcc musl-dev curl
    else
        echo "No known package manager. Install a C compiler and curl, then run this again." >&2
        return 1
    fi
}

install_rust() {
    echo "Installing Rust with rustup." >&2
    if has rustup; then
        rustup default stable
    else
        has curl || install_build_tools
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --no-modify-path
    fi
}

# The tests use Python's SQLite and SQLCipher as applications', and compile an extension against SQLite's headers.
install_test_tools() {
    if ! { python3 -c 'import pip, sqlite3' && cc -E - <<<'#include <sqlite3ext.h>'; } >/dev/null 2>&1; then
        install_python_and_headers
    fi
    PYTHONPATH=target/python-tests python3 -c 'import sqlcipher3' 2>/dev/null ||
        python3 -m pip install --quiet --disable-pip-version-check --target target/python-tests sqlcipher3
}

install_python_and_headers() {
    echo "Installing Python and SQLite's headers." >&2
    if has apt-get; then
        apt_install python3 python3-pip libsqlite3-dev
    elif has dnf; then
        as_root dnf install -y python3 python3-pip sqlite-devel
    elif has pacman; then
        as_root pacman -S --needed --noconfirm python python-pip sqlite
    elif has apk; then
        as_root apk add python3 py3-pip sqlite-dev
    else
        echo "No known package manager. Install Python 3 with pip, and SQLite's headers, then run this again." >&2
        return 1
    fi
}

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
has cc || install_build_tools
cargo --version >/dev/null 2>&1 || install_rust
