// kernel.h for OpenCL.
#pragma once

#define GROUP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define atomic_add_u32(to, x) atomic_add(to, (u32)(x))
#define atomic_min_u32(to, x) atomic_min(to, (u32)(x))
#define atomic_max_u32(to, x) atomic_max(to, (u32)(x))
#define atomic_or_u32(to, x) atomic_or(to, (u32)(x))

// An offset comes with each buffer, since a sub-buffer would have to be made and aligned.
#define IN_OF_ENTRY(type, name) , __global char *name, u64 name##_start_
#define IN_PASSED(type, name) (__global type *)(name + name##_start_)
#define OUT_OF_ENTRY IN_OF_ENTRY
#define OUT_PASSED IN_PASSED
#define SHARED_OF_ENTRY(type, name) , __local type *name
#define SHARED_PASSED(type, name) name
#define VALUE_OF_ENTRY(type, name) , type name
#define VALUE_PASSED(type, name) name

#define RANGE_CALL(body, arguments) \
  u32 id_ = get_global_id(0);       \
  if (id_ < items_) body(id_, id_ + 1 arguments);
// LLVM must see that there are members. Else it gives an EACH_SHARE an endless path for none, PoCL
// takes the next barrier for a conditional one, and all members follow the first one's branch.
#define GROUP_CALL(body, arguments) \
  body(get_group_id(0), get_local_id(0), max_u32(get_local_size(0), 1) arguments);

#define ENTRY_(form, name, ...)                                                  \
  __kernel void name(u32 items_ CONCH_FOR_EACH(ENTRY_PARAMETER_, __VA_ARGS__)) { \
    form##CALL(name##_body, CONCH_FOR_EACH(ARGUMENT_, __VA_ARGS__))              \
  }
