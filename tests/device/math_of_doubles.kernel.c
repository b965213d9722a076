#define LANES_OF_DOUBLES
#include "device/dialect/kernel.h"
#include "device/math_cases.h"

DEFINE_APPLY(vf64)

KERNEL(apply_to_doubles, VALUE(u32, function), IN(f64, x), IN(f64, y), OUT(f64, result)) {
  EACH_VECTOR(i, live)
    store_vf64(result + i, live,
               apply_vf64(function, load_vf64(x + i, live), load_vf64(y + i, live)));
}
