// The part of NVRTC that conch calls.
#pragma once

#include "device/accelerator/symbols.h"

// clang-format off
#define CONCH_NVRTC_FUNCTIONS(F)                                                                   \
  F(const char *, nvrtcGetErrorString, (int))                                                      \
  F(int, nvrtcCreateProgram,                                                                       \
    (void **, const char *, const char *, int, const char *const *, const char *const *))          \
  F(int, nvrtcCompileProgram, (void *, int, const char *const *))                                  \
  F(int, nvrtcGetProgramLogSize, (void *, size_t *))                                               \
  F(int, nvrtcGetProgramLog, (void *, char *))                                                     \
  F(int, nvrtcGetCUBINSize, (void *, size_t *))                                                    \
  F(int, nvrtcGetCUBIN, (void *, char *))                                                          \
  F(int, nvrtcDestroyProgram, (void **))
// clang-format on

typedef struct conch_nvrtc {
  CONCH_NVRTC_FUNCTIONS(CONCH_SYMBOL_MEMBER)
} conch_nvrtc;
