// The functions of one number. They are the dialect's, so a decision is the same on every machine.
#include "backends/trigger/expression.h"
#include "device/dialect/math.h"

#define TURN 0x1.921fb54442d18p2

#define DEFINE(name, result)                               \
  static void apply_##name(double *values, size_t count) { \
    for (size_t i = 0; i < count; i++) {                   \
      double x = values[i];                                \
      values[i] = (result);                                \
    }                                                      \
  }

DEFINE(negation, -x)
DEFINE(abs, abs_f64(x))
DEFINE(square, x *x)
DEFINE(sqrt, sqrt_f64(x))
DEFINE(wrap, x - TURN * nearest_small_f64(x / TURN))
DEFINE(floor, floor_f64(x))
DEFINE(exp, exp_f64(x))
DEFINE(log, log_f64(x))
DEFINE(log10, log10_f64(x))
DEFINE(sin, sin_f64(x))
DEFINE(cos, cos_f64(x))
DEFINE(sinh, sinh_f64(x))
DEFINE(cosh, cosh_f64(x))

conch_unary_function *conch_unary_function_find(conch_text name) {
  static const struct {
    const char *name;
    conch_unary_function *function;
  } all[] = {{"-", apply_negation}, {"abs", apply_abs},   {"square", apply_square},
             {"sqrt", apply_sqrt},  {"wrap", apply_wrap}, {"floor", apply_floor},
             {"exp", apply_exp},    {"log", apply_log},   {"log10", apply_log10},
             {"sin", apply_sin},    {"cos", apply_cos},   {"sinh", apply_sinh},
             {"cosh", apply_cosh}};
  for (size_t i = 0; i < CONCH_COUNT_OF(all); i++) {
    if (conch_text_is(name, all[i].name)) return all[i].function;
  }
  return NULL;
}
