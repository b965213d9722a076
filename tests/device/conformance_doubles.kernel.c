#define LANES_OF_DOUBLES
#include "device/conformance.h"
#include "device/dialect/kernel.h"

KERNEL(test_doubles, IN(f64, x), IN(f64, y), VALUE(u32, count), OUT(f64, rows)) {
  ARITHMETIC(f64, i64, 64)
}
