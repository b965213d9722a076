// Defines kernels, in a file NAME.kernel.c. Both names are unique in the project.
//
//   KERNEL(scale, IN(f32, x), OUT(f32, y), VALUE(f32, factor)) {
//     EACH_VECTOR(i, live) store_vf32(y + i, live, factor * load_vf32(x + i, live));
//   }
//
// A KERNEL's body does the items from `first_item` up to `end_item`: one on a device, and a range
// on the CPU, where EACH_ITEM or EACH_VECTOR is a loop. Leave an item with `continue`, not
// `return`.
//
// A GROUP_KERNEL's body does the one `item`, in `members` threads, each with its own `member`. They
// share out a loop with EACH_SHARE, and all reach each GROUP_BARRIER. The CPU has one member.
//
// Results must depend neither on how the items are cut into ranges nor on the count of members.
#pragma once

#include "device/dialect/lanes.h"
#include "device/for_each.h"

// Parameters, up to 32. No element that is written may be reached through two of them.
#define IN(type, name) (IN_, const type, name)
#define OUT(type, name) (OUT_, type, name)        // may be read too
#define VALUE(type, name) (VALUE_, type, name)    // a number, or a struct of numbers without bool
#define SHARED(type, name) (SHARED_, type, name)  // a group's own memory, uninitialised

#define EACH_ITEM(i) for (u32 i = first_item; i < end_item; i++)
// `live` lanes, from item `i`, hold items.
#define EACH_VECTOR(i, live) \
  for (u32 i = first_item, live; live = min_u32(end_item - i, LANES), i < end_item; i += LANES)
#define EACH_SHARE(i, count) for (u32 i = member; i < (count); i += members)

#define KERNEL(name, ...) KERNEL_OF_(RANGE_, name, __VA_ARGS__)
#define GROUP_KERNEL(name, ...) KERNEL_OF_(GROUP_, name, __VA_ARGS__)

// Atomics are for integers, and only where the order cannot show in a result. They work on spans
// and on shared memory. The group_ forms cost the CPU nothing, and are for what no other item
// touches or for a launch whose grain is 0. A GROUP_BARRIER makes the members' writes visible to
// each other.
#if ON_CPU
#include "device/dialect/kernel_cpu.h"
#elif defined(KERNEL_FOR_OPENCL)
#include "device/dialect/kernel_opencl.h"
#else
#include "device/dialect/kernel_cuda.h"
#endif

#if !ON_CPU
#define group_add_u32 atomic_add_u32
#define group_min_u32 atomic_min_u32
#define group_max_u32 atomic_max_u32
#define group_or_u32 atomic_or_u32
#endif

// The body is a function of its own, which the target's ENTRY_ calls.
#define KERNEL_OF_(form, name, ...) \
  BODY_(form, name, __VA_ARGS__);   \
  ENTRY_(form, name, __VA_ARGS__)   \
  BODY_(form, name, __VA_ARGS__)
#define BODY_(form, name, ...) \
  FUNCTION void name##_body(form##PLACE CONCH_FOR_EACH(BODY_PARAMETER_, __VA_ARGS__))
#define RANGE_PLACE u32 first_item, u32 end_item
#define GROUP_PLACE u32 item, MAYBE_UNUSED_ u32 member, MAYBE_UNUSED_ u32 members
#define MAYBE_UNUSED_ __attribute__((unused))

#define BODY_PARAMETER_(parameter) BODY_PARAMETER_OF_ parameter
#define BODY_PARAMETER_OF_(kind, type, name) , kind##OF_BODY(type) name
#define IN_OF_BODY(type) GLOBAL type *RESTRICT
#if ON_CPU
#define OUT_OF_BODY IN_OF_BODY
#else  // `restrict` would let a compiler carry a value across a barrier
#define OUT_OF_BODY(type) GLOBAL type *
#endif
#define SHARED_OF_BODY(type) LOCAL type *
#define VALUE_OF_BODY(type) const type

// Each target says what a parameter of each kind is in its entry, and how it is passed on.
#define ENTRY_PARAMETER_(parameter) ENTRY_PARAMETER_OF_ parameter
#define ENTRY_PARAMETER_OF_(kind, type, name) kind##OF_ENTRY(type, name)
#define ARGUMENT_(parameter) ARGUMENT_OF_ parameter
#define ARGUMENT_OF_(kind, type, name) , kind##PASSED(type, name)
