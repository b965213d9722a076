#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, with apt or dnf. Without root it
# unpacks them under build/deps instead. Run it through with-packages.sh, which finds them there.
set -euo pipefail
deps=${CONCH_PACKAGES:?run this through scripts/with-packages.sh}
root=$deps/root

has_program() { command -v "$1" >/dev/null; }
has_header() { has_program cc && cc -E -x c - <<<"#include <$1>" >/dev/null 2>&1; }
has_library() { has_program pkg-config && pkg-config --exists "$1"; }

# What is needed counts, not how it was installed.
is_present() {
  case $1 in
    gcc) has_program cc ;;
    libc6-dev) has_header stdio.h ;;
    clang | clang-format | clang-tidy | cmake | curl | haproxy | oclgrind | pkg-config | python3 | wrk)
      has_program "$1"
      ;;
    g++) has_program c++ ;;
    chromium) has_program chromium || has_program chromium-browser ;;
    libclang-rt-dev)
      has_program clang && compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*" >/dev/null
      ;;
    ninja-build) has_program ninja ;;
    python3-pip-whl)
      compgen -G "$root/usr/share/python-wheels/pip-*" >/dev/null ||
        compgen -G '/usr/share/python-wheels/pip-*' >/dev/null ||
        python3 -c 'import ensurepip' 2>/dev/null
      ;;
    python3-dev)
      [[ -e $deps/unpacked/$1 ]] || "${PYTHON:-python3}" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null
      ;;
    libcmocka-dev) has_library cmocka ;;
    libexpat1-dev) has_library expat ;;
    libjansson-dev) has_library jansson ;;
    libnghttp2-dev) has_library libnghttp2 ;;
    libpcre2-dev) has_library libpcre2-8 ;;
    libutf8proc-dev) has_library libutf8proc ;;
    libssl-dev) has_library libcrypto ;;
    libuv1-dev) has_library libuv ;;
    libxxhash-dev) has_library libxxhash ;;
    zlib1g-dev) has_library zlib ;;
    libsimde-dev) has_header simde/simde-common.h ;;
    *)
      [[ -e $deps/unpacked/$1 ]] ||
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ||
        rpm -q "$(rpm_name "$1")" >/dev/null 2>&1
      ;;
  esac
}

rpm_name() {
  case $1 in
    clang-format | clang-tidy) echo clang-tools-extra ;;
    g++) echo gcc-c++ ;;
    libc6-dev) echo glibc-devel ;;
    libclang-rt-dev) echo compiler-rt ;;
    libexpat1-dev) echo expat-devel ;;
    libgomp1) echo libgomp ;;
    libjansson-dev) echo jansson-devel ;;
    libpcre2-dev) echo pcre2-devel ;;
    libsimde-dev) echo simde-devel ;;
    libutf8proc-dev) echo utf8proc-devel ;;
    libssl-dev) echo openssl-devel ;;
    libuv1-dev) echo libuv-devel ;;
    libxxhash-dev) echo xxhash-devel ;;
    nghttp2-client | nghttp2-server) echo nghttp2 ;;
    nginx-light) echo nginx ;;
    ocl-icd-libopencl1) echo ocl-icd ;;
    pocl-opencl-icd) echo pocl ;;
    pkg-config) echo pkgconf-pkg-config ;;
    python3-pip-whl) echo python3-pip ;;
    python3-venv) echo python3 ;;
    zlib1g-dev) echo zlib-devel ;;
    *) echo "${1/%-dev/-devel}" ;;
  esac
}

install_as_root() {
  if has_program apt-get; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  else
    "${as_root[@]}" dnf install -q -y "${rpms[@]}" ||
      fail "dnf could not install ${rpms[*]}; some are in the CRB (PowerTools) and EPEL repositories"
  fi
}

unpack_with_apt() {
  local options=(-qq -o Debug::NoLocking=1 -o "Dir::State::Lists=$deps/lists" -o "Dir::Cache=$deps/cache")
  mkdir -p "$deps/lists/partial" "$deps/cache/archives/partial"
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --reinstall --no-install-recommends \
    "${missing[@]}" >/dev/null
  for package in "$deps"/cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
    rm "$package"
  done
}

unpack_with_dnf() {
  dnf download -q --resolve --arch "$(uname -m),noarch" --destdir "$deps/cache" "${rpms[@]}"
  for package in "$deps"/cache/*.rpm; do
    rpm2cpio "$package" | cpio --quiet -idmu -D "$root"
    rm "$package"
  done
}

# Packages expect to lie under /. A link may also lead to a library that the system already has.
relocate() {
  find "$root" -name '*.pc' -type f -exec sed -i -E "s#^([a-z_]+)=/(usr|lib)#\1=$root/\2#" {} +
  find "$root" -type l -print0 | while IFS= read -r -d '' link; do
    target=$(readlink "$link")
    if [[ $target == /* && -e $root$target ]]; then
      ln -sfn "$root$target" "$link"
    elif [[ ! -e $link && -e $(dirname "${link#"$root"}")/$target ]]; then
      ln -sfn "$(dirname "${link#"$root"}")/$target" "$link"
    fi
  done
}

fail() {
  echo "$0: $1" >&2
  exit 1
}

missing=() rpms=()
for name in "$@"; do
  is_present "$name" || { missing+=("$name") && rpms+=("$(rpm_name "$name")"); }
done
((${#missing[@]})) || exit 0
has_program apt-get || has_program dnf ||
  fail "neither apt-get nor dnf is here; install your system's equivalents of: ${missing[*]}"

as_root=()
if ((EUID == 0)) || { sudo -n true 2>/dev/null && as_root=(sudo); }; then
  echo "Installing ${missing[*]}"
  install_as_root
else
  is_present gcc && is_present libc6-dev ||
    fail "without root, a C compiler must be there already; ask for gcc and libc6-dev"
  echo "Unpacking ${missing[*]} under $deps"
  mkdir -p "$root/usr/lib" "$deps/unpacked"
  # As on the system. A program looks for a library only where the linker found it.
  [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
  if has_program apt-get; then unpack_with_apt; else unpack_with_dnf; fi
  relocate
  (cd "$deps/unpacked" && touch "${missing[@]}")
fi
