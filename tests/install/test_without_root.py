"""Packages that are unpacked for a user without root, here from a stand-in for apt-get."""

import ctypes
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.paths import ROOT

MULTIARCH = f"{platform.machine()}-linux-gnu"
NOBODY = 65534
# As Debian's libexpat1-dev has it: the library is under /lib, and the linker's name under /usr.
BUILD_PACKAGE = f"""
mkdir -p toy/DEBIAN toy/lib/{MULTIARCH} toy/usr/lib/{MULTIARCH}
printf 'Package: libtoy-dev\\nVersion: 1\\nArchitecture: all\\n' >toy/DEBIAN/control
echo 'int toy(void) {{ return 7; }}' |
  cc -shared -fPIC -Wl,-soname,libtoy.so.1 -x c - -o toy/lib/{MULTIARCH}/libtoy.so.1
ln -s /lib/{MULTIARCH}/libtoy.so.1 toy/usr/lib/{MULTIARCH}/libtoy.so
dpkg-deb --build toy build/deps/cache/archives/toy.deb
"""
USE_PACKAGE = f"""
scripts/with-packages.sh scripts/install-packages.sh libtoy-dev
folder=$PWD/build/deps/root/usr/lib/{MULTIARCH}
echo 'int toy(void); int main(void) {{ return toy() != 7; }}' |
  cc -x c - -L$folder -ltoy -Wl,-rpath,$folder -o program
./program
"""


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="this system has no dpkg-deb")
def test_a_program_finds_an_unpacked_library_where_the_linker_did():
    with tempfile.TemporaryDirectory(prefix="conch-test-") as name:
        folder = Path(name)
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        (folder / "bin").mkdir()
        (folder / "bin/apt-get").symlink_to("/bin/true")
        (folder / "bin/sudo").symlink_to("/bin/false")
        folder.chmod(0o777)
        done = subprocess.run(
            ["bash", "-ec", f"mkdir -p build/deps/cache/archives{BUILD_PACKAGE}{USE_PACKAGE}"],
            cwd=folder,
            env={"PATH": f"{folder}/bin:/usr/bin:/bin"},
            user=NOBODY if os.geteuid() == 0 else None,
            umask=0o022,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr


# The real rules of installation, for a program and a library that take a second to build.
MINIATURE = """cmake_minimum_required(VERSION 3.21)
project(conch VERSION 0.1.0 LANGUAGES C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(toy REQUIRED IMPORTED_TARGET toy)
add_executable(conch main.c)
add_library(libconch SHARED main.c)
set_target_properties(libconch PROPERTIES OUTPUT_NAME conch)
target_link_libraries(conch PRIVATE PkgConfig::toy)
target_link_libraries(libconch PRIVATE PkgConfig::toy)
include(cmake/install.cmake)
"""
INSTALL_MINIATURE = f"""
cd source
cp -r "$0"/{{cmake,include,scripts}} .
folder=$PWD/build/deps/root/usr/lib/{MULTIARCH}
mkdir -p $folder/pkgconfig build/install
touch build/install/conch.1
echo 'int toy(void) {{ return 7; }}' |
  cc -shared -fPIC -Wl,-soname,libtoy.so.1 -x c - -o $folder/libtoy.so.1.2
ln -s libtoy.so.1.2 $folder/libtoy.so.1
ln -s libtoy.so.1 $folder/libtoy.so
printf 'Name: toy\\nDescription: toy\\nVersion: 1\\nLibs: -L%s -ltoy\\n' $folder \\
  >$folder/pkgconfig/toy.pc
echo 'int toy(void); int main(void) {{ return toy() != 7; }}' >main.c
scripts/with-packages.sh cmake -G Ninja -B build -DCMAKE_INSTALL_LIBDIR=lib
scripts/with-packages.sh cmake --build build
cmake --install build --prefix ../first
cd ..
rm -r source
mv first moved
moved/bin/conch
"""


def test_an_installation_takes_unpacked_libraries_along(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/CMakeLists.txt").write_text(MINIATURE)
    done = subprocess.run(
        ["bash", "-ec", INSTALL_MINIATURE, ROOT], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert ctypes.CDLL(str(tmp_path / "moved/lib/libconch.so")).toy() == 7
