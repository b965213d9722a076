#!/usr/bin/env bash
# make.sh FOLDER ONNXRUNTIME: the source archive, and from it a wheel and a relocatable archive that
# need only glibc 2.28. The compiler and the libraries are conda-forge's. Run it through `make dist`.
set -euo pipefail
if ! command -v micromamba >/dev/null; then
  echo "make dist needs micromamba, for a compiler and libraries that suit glibc 2.28" >&2
  exit 1
fi
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(realpath "$1") onnxruntime=$(realpath -m "$2")
tools=$out/tools work=$out/work
machine=$(uname -m)
platform=linux-${machine/x86_64/64}

if ! cmp -s "$0" "$tools/made-by"; then
  rm -rf "$tools"
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    "gcc_impl_$platform=13" "sysroot_$platform=2.28" python=3.11 pip cmake ninja patchelf pkg-config \
    expat jansson libnghttp2 libutf8proc libuv openssl=3 pcre2 xxhash zlib
  "$tools/bin/python" -m pip install --quiet --root-user-action=ignore \
    auditwheel==6.8.2 build scikit-build-core
  # auditwheel would leave it out under its own name, and not every system has it.
  "$tools/bin/patchelf" --set-soname libexpat-own.so.1 --output "$tools/lib/libexpat-own.so.1" \
    "$tools/lib/libexpat.so.1"
  ln -sf libexpat-own.so.1 "$tools/lib/libexpat.so"
  cp "$0" "$tools/made-by"
fi

unset C_INCLUDE_PATH CFLAGS
export PATH=$tools/bin:$PATH CC=$tools/bin/$machine-conda-linux-gnu-gcc
export PKG_CONFIG_PATH=$tools/lib/pkgconfig LDFLAGS="-Wl,-rpath-link,$tools/lib"
rm -rf "$work" "$out"/conch*
mkdir -p "$work/source"
python -m build --quiet --no-isolation --sdist --outdir "$out" "$here/../.."
tar -xzf "$out"/conch_inference-*.tar.gz -C "$work/source" --strip-components=1
python "$here/bundle.py" notices "$tools" "$work/licenses"
python -m build --quiet --no-isolation --wheel --outdir "$work" -Cbuild-dir="$work/build" \
  -Ccmake.define.{CMAKE_INSTALL_LIBDIR=lib,CONCH_NOTICES="$work/licenses"} \
  -Ccmake.define.CONCH_ONNXRUNTIME="$onnxruntime" "$work/source"
LD_LIBRARY_PATH=$tools/lib auditwheel repair --only-plat --plat "manylinux_2_28_$machine" \
  --wheel-dir "$out" "$work"/*.whl 2>"$work/auditwheel.log" || { cat "$work/auditwheel.log" && false; }

name=$("$work/build/conch" --version | tr ' ' -)-linux-$machine
cmake --build "$work/build" --target manual_page >/dev/null
cmake --install "$work/build" --strip --prefix "$work/$name" >/dev/null
python "$here/bundle.py" libraries "$tools" "$work/$name"
tar -czf "$work/archive" -C "$work" --owner=0 --group=0 "$name"
mv "$work/archive" "$out/$name.tar.gz"
ls "$out"/conch*
