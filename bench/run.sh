#!/usr/bin/env bash
# run.sh [NAME...]: runs the benchmarks in bench/NAME, by default all. Run it through `make bench`.
# A benchmark reports the peers that are absent, so one that will not install stops nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
names=("$@")
if ((!$#)); then
  for script in bench/*/run.py; do names+=("$(basename "$(dirname "$script")")"); done
fi
for name in "${names[@]}"; do
  if [[ -f bench/$name/packages.txt ]]; then
    xargs scripts/install-packages.sh <"bench/$name/packages.txt" || true
  fi
  venv=$CONCH_BUILD/bench/$name
  scripts/make-venv.sh "$venv" "bench/$name/requirements.txt" ||
    xargs -n 1 "$venv/bin/python" -m pip install --quiet < <(grep -v '^#' "bench/$name/requirements.txt") ||
    true
  # These take gigabytes, and are of no use without an NVIDIA GPU.
  if [[ -f bench/$name/gpu-requirements.txt && -e /dev/nvidiactl ]]; then
    "$venv/bin/python" -m pip install --quiet -r "bench/$name/gpu-requirements.txt" || true
  fi
  "$venv/bin/python" "bench/$name/run.py"
done
