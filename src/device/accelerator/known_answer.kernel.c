// Arithmetic whose bits show the short cuts that devices and their compilers take.
#include "device/accelerator/known_answer.h"

#include "device/dialect/kernel.h"

// `x` has count + 1 operands between 1 and 2.
GROUP_KERNEL(known_answer, IN(f64, x), VALUE(u32, count), OUT(u64, answers), SHARED(u32, sum)) {
  if (member == 0) *sum = item;
  GROUP_BARRIER();
  EACH_SHARE(i, count) group_add_u32(sum, (u32)bits_of_f64(x[i]));
  GROUP_BARRIER();
  EACH_SHARE(i, count) {
    GLOBAL u64 *own = answers + (u64)i * KNOWN_ANSWER_COUNT;
    f64 a = x[i], b = x[i + 1];
    f32 c = (f32)a, d = (f32)b;
    own[KNOWN_F32_MULTIPLY_ADD] = bits_of_f32(c * d - 2.0f);
    own[KNOWN_F32_DIVIDE] = bits_of_f32(c / d);
    own[KNOWN_F32_SQRT] = bits_of_f32(sqrt_f32(c + d));
    own[KNOWN_F32_DENORMAL] = bits_of_f32(c * 1e-39f * d);
    own[KNOWN_F64_MULTIPLY_ADD] = bits_of_f64(a * b - 2.0);
    own[KNOWN_F64_DIVIDE] = bits_of_f64(a / b);
    own[KNOWN_F64_SQRT] = bits_of_f64(sqrt_f64(a + b));
    own[KNOWN_F64_DENORMAL] = bits_of_f64(a * 1e-309 * b);
    own[KNOWN_GROUP_SUM] = *sum;
  }
}
