#!/usr/bin/env bash
# Runs a command so that it finds the packages that install-packages.sh unpacked without root.
set -eu
export CONCH_PACKAGES
CONCH_PACKAGES=$(cd "$(dirname "$0")/.." && pwd)/build/deps
root=$CONCH_PACKAGES/root
multiarch=$(uname -m)-linux-gnu
libraries=$root/usr/lib/$multiarch:$root/usr/lib64:$root/usr/lib

export PATH=$PATH:/usr/sbin:$root/usr/bin:$root/usr/sbin
export PKG_CONFIG_PATH=${libraries//:/\/pkgconfig:}/pkgconfig:$root/usr/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
export C_INCLUDE_PATH=$root/usr/include:$root/usr/include/$multiarch${C_INCLUDE_PATH:+:$C_INCLUDE_PATH}
export CMAKE_INCLUDE_PATH=$root/usr/include${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}
export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if [[ -d $root/etc/OpenCL/vendors ]]; then export OCL_ICD_VENDORS=$root/etc/OpenCL/vendors; fi
exec "$@"
