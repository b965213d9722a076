#!/usr/bin/env bash
# make-manual-page.sh PROGRAM PAGE: the manual page, from the program's own help.
set -euo pipefail
program=$1 page=$2
verbatim() { echo .nf && sed -e 's/\\/\\e/g; s/-/\\-/g; s/^/\\\&/' && echo .fi; }

{
  echo ".TH CONCH 1 \"\" \"$("$program" --version)\""
  echo '.SH NAME'
  echo 'conch \- run and serve models over streams of events'
  echo '.SH SYNOPSIS'
  "$program" --help | verbatim
  for command in $("$program" --help | awk '/^  [a-z]/ { print $1 }'); do
    echo ".SH ${command^^}"
    "$program" "$command" --help | verbatim
  done
} >"$page.partial"
mv "$page.partial" "$page"
