#include "device/dialect/kernel.h"
#include "device/math_cases.h"

DEFINE_APPLY(vf32)

KERNEL(apply_to_floats, VALUE(u32, function), IN(f32, x), IN(f32, y), OUT(f32, result)) {
  EACH_VECTOR(i, live)
    store_vf32(result + i, live,
               apply_vf32(function, load_vf32(x + i, live), load_vf32(y + i, live)));
}
