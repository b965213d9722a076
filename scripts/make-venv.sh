#!/usr/bin/env bash
# make-venv.sh FOLDER REQUIREMENTS: a virtual environment with those packages, unless it is current.
# Run it through with-packages.sh.
set -euo pipefail
venv=$1 requirements=$2
installed=$venv/$(basename "$requirements")
cmp -s "$requirements" "$installed" && exit 0

install=$(dirname "$0")/install-packages.sh
"$install" python3
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "$0: tests and benchmarks need Python 3.11 or later; name one with PYTHON=" >&2
  exit 1
fi
"$python" -c 'import ensurepip' 2>/dev/null || "$install" python3-venv

echo "Installing $requirements into $venv"
if "$python" -c 'import ensurepip' 2>/dev/null; then
  "$python" -m venv "$venv"
else # Debian's python3-venv could only be unpacked, but its pip runs from the wheel
  "$python" -m venv --without-pip "$venv"
  wheels=({"$CONCH_PACKAGES/root",}/usr/share/python-wheels/pip-*.whl)
  [[ -e ${wheels[0]} ]] || wheels=("${wheels[-1]}")
  "$venv/bin/python" "${wheels[0]}/pip" install --quiet "${wheels[0]}"
fi
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$requirements"
cp "$requirements" "$installed"
