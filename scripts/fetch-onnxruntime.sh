#!/usr/bin/env bash
# fetch-onnxruntime.sh FOLDER: unpacks the library from the makers' wheel, unless it is current.
# It needs pip, but neither root nor the Python that the wheel was built for.
set -euo pipefail
folder=${1:?usage: $0 FOLDER}
version=1.31.1
hashes=(
  1f3dea47f2f0e5117c2404cea7d21fd253ae7836a3bf167a501cdfbb2600d536 # x86_64
  0b9a492176886992e0e875f06bc0367e333f5fff11711a2d642e18b02f3009cc # aarch64
)
library=libonnxruntime.so.$version
[[ -f $folder/$library && $(readlink "$folder/libonnxruntime.so.1") == "$library" ]] && exit 0

fail() {
  echo "$0: $1" >&2
  exit 1
}

python=${PYTHON:-python3}
command -v "$python" >/dev/null || fail "$python is needed to fetch ONNX Runtime"
mkdir -p "$folder"
work=$(mktemp -d "$folder/.fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT

# A Python without pip may still carry pip's wheel, which runs as it is.
pip=("$python" -m pip)
if ! "${pip[@]}" --version >/dev/null 2>&1; then
  bundled=$("$python" -c 'import ensurepip; print(ensurepip.__path__[0])' 2>/dev/null || true)
  pip=()
  for wheel in {"${CONCH_PACKAGES:-}/root",}/usr/share/python-wheels/pip-*.whl \
    "$bundled"/_bundled/pip-*.whl; do
    [[ -e $wheel ]] && pip=("$python" "$wheel/pip")
  done
  ((${#pip[@]})) || fail "pip is needed to fetch ONNX Runtime; install python3-pip or python3-venv"
fi

echo "Fetching ONNX Runtime $version into $folder"
echo "onnxruntime==$version ${hashes[*]/#/--hash=sha256:}" >"$work/requirements.txt"
"${pip[@]}" download --quiet --disable-pip-version-check --retries 2 --no-deps --only-binary=:all: \
  --python-version 3.12 --platform "manylinux_2_28_$(uname -m)" --dest "$work" \
  --requirement "$work/requirements.txt" || fail "could not download onnxruntime $version"
"$python" -m zipfile --extract "$work"/*.whl "$work"
package=$work/onnxruntime
[[ -f $package/capi/$library ]] || fail "the wheel does not hold $library"

mv -f "$package"/{LICENSE,ThirdPartyNotices.txt} "$package"/capi/libonnxruntime* "$folder"
ln -sfn "$library" "$folder/libonnxruntime.so.1"
find "$folder" -maxdepth 1 -type f -name 'libonnxruntime.so.*' ! -name "$library" -delete
