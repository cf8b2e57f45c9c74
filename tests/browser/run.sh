#!/bin/sh
# Lints and type-checks the postmortem's scripts, then tests its page in headless Chromium.
# SQLITE_RESCUE and CHROMIUM name the programs; by default the one is built and the other is found on PATH.
set -eu
cd "$(dirname "$0")/../.."
tools=tests/browser/node_modules/.bin

npm --prefix tests/browser ci --no-audit --no-fund
"$tools/eslint" --config tests/browser/eslint.config.js --max-warnings 0 src/postmortem/page tests/browser
"$tools/tsc" --project tests/browser
"$tools/prettier" --print-width 120 --check src/postmortem/page/*.js tests/browser/*.js
if [ -z "${SQLITE_RESCUE:-}" ]; then
    cargo build --locked --bin sqlite-rescue
    export SQLITE_RESCUE="${CARGO_TARGET_DIR:-target}/debug/sqlite-rescue"
fi
node --test tests/browser/postmortem.test.js
