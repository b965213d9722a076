// kernel.h for CUDA.
#pragma once

#define GROUP_BARRIER() __syncthreads()
#define atomic_add_u32(to, x) atomicAdd(to, (u32)(x))
#define atomic_min_u32(to, x) atomicMin(to, (u32)(x))
#define atomic_max_u32(to, x) atomicMax(to, (u32)(x))
#define atomic_or_u32(to, x) atomicOr(to, (u32)(x))

extern __shared__ __attribute__((aligned(16))) char shared_memory_[];

#define IN_OF_ENTRY(type, name) , type *RESTRICT name
#define IN_PASSED(type, name) name
#define OUT_OF_ENTRY(type, name) , type *name
#define OUT_PASSED IN_PASSED
#define SHARED_OF_ENTRY(type, name) , u32 name
#define SHARED_PASSED(type, name) (type *)(shared_memory_ + name)
#define VALUE_OF_ENTRY(type, name) , const type name
#define VALUE_PASSED(type, name) name

#define RANGE_CALL(body, arguments)                \
  u32 id_ = blockIdx.x * blockDim.x + threadIdx.x; \
  if (id_ < items_) body(id_, id_ + 1 arguments);
#define GROUP_CALL(body, arguments) body(blockIdx.x, threadIdx.x, blockDim.x arguments);

#define ENTRY_(form, name, ...)                                                               \
  extern "C" __global__ void name(u32 items_ CONCH_FOR_EACH(ENTRY_PARAMETER_, __VA_ARGS__)) { \
    form##CALL(name##_body, CONCH_FOR_EACH(ARGUMENT_, __VA_ARGS__))                           \
  }
