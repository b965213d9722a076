#!/usr/bin/env bash
# list-kernels.sh OUTPUT ARCHIVE...: writes the table of all their kernels, for the mock CUDA driver.
set -euo pipefail
names=$(nm --defined-only "${@:2}" | sed -n 's/.* D \(conch_kernel_\w*\)$/\1/p')
{
  echo '#include "device/kernel.h"'
  printf 'extern conch_kernel %s;\n' $names
  echo 'conch_kernel *const mock_kernels[] = {'
  printf '&%s,\n' $names
  echo 'NULL};'
} >"$1"
