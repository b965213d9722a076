// What the build makes of a file NAME.kernel.c: one program, and a description of each kernel in
// it. docs/kernels.md shows how to write one.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONCH_MOST_ACCELERATORS = 32, CONCH_MOST_KERNEL_PARAMETERS = 32 };

// Text in gzip's format, which is a fifth of its size.
typedef struct conch_packed_text {
  const char *start, *end;
} conch_packed_text;

typedef struct conch_program {
  const char *name;
  conch_packed_text opencl, cuda;  // the source, with its includes and macros expanded for each
  conch_packed_text ptx;           // of an empty text if the build had no nvcc
  _Atomic(void *) loaded[CONCH_MOST_ACCELERATORS];  // each accelerator's own
} conch_program;

typedef enum conch_argument_kind {
  CONCH_ARGUMENT_SPAN,    // a conch_device_span
  CONCH_ARGUMENT_SHARED,  // a conch_shared_size
  CONCH_ARGUMENT_REAL,    // a float or a double
  CONCH_ARGUMENT_VALUE,   // an integer or a struct
} conch_argument_kind;

typedef struct conch_kernel_parameter {
  const char *name;
  conch_argument_kind kind;
  size_t size;  // of the value, or of one element
} conch_kernel_parameter;

// Runs items [first, end). Each argument is the address of its memory, or of its value.
typedef void conch_cpu_kernel(uint32_t first, uint32_t end, void *const *arguments);

// On a device the kernel's first parameter is the count of items, a uint32. After it, in OpenCL, a
// span is a buffer and a uint64 offset in bytes, and shared memory is a __local pointer; in CUDA a
// span is a pointer, and shared memory a uint32 offset into the block's dynamic shared memory.
typedef struct conch_kernel {
  const char *name;
  conch_program *program;
  bool grouped;  // each item gets a whole group, rather than one thread
  const conch_kernel_parameter *parameters;
  size_t parameter_count;
  conch_cpu_kernel *plain, *avx2, *avx512;
  _Atomic(void *) loaded[CONCH_MOST_ACCELERATORS];
} conch_kernel;
