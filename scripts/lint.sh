#!/usr/bin/env bash
# lint.sh BUILD: every linter over every file. Run it through `make lint`.
set -euo pipefail
build=$1
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

echo "clang-format"
files '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
echo "include directions"
"$build/venv/bin/python" scripts/check_includes.py
echo "ruff"
"$build/venv/bin/ruff" check --quiet --cache-dir "$build/ruff-cache"
"$build/venv/bin/ruff" format --check --quiet --cache-dir "$build/ruff-cache"
echo "mypy"
# Each folder is a program of its own, and several have a run.py.
files '*.py' ':!tests' | xargs -0 dirname | sort -u | xargs -n 1 "$build/venv/bin/mypy" --no-error-summary
echo "clang-tidy"
files '*.c' | xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$build" --quiet 2>&1 |
  sed -E '/^[0-9]+ warnings? generated/d'
