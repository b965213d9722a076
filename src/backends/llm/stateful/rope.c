#include "backends/llm/stateful/rope.h"

#include "device/dialect/math.h"

#define FULL_TURN 6.283185307179586

static double clamp_share(double share) {
  return share > 0 ? CONCH_MIN(share, 1.0) : 0;
}

// The pair that turns so many times over the original positions.
static double pair_with_turns(const conch_llm_shape *shape, double turns) {
  const conch_llm_rope *rope = &shape->rope;
  return shape->head_size * log_f64(rope->original_positions / (FULL_TURN * turns)) /
         (2 * log_f64(rope->theta));
}

// How much of a pair's frequency is left unscaled.
static double kept_share(const conch_llm_shape *shape, size_t pair, double frequency) {
  const conch_llm_rope *rope = &shape->rope;
  if (rope->scaling == CONCH_ROPE_LINEAR) return 0;
  if (rope->scaling == CONCH_ROPE_LLAMA3) {
    double turns = rope->original_positions * frequency / FULL_TURN;
    return clamp_share((turns - rope->few_turns) / (rope->many_turns - rope->few_turns));
  }
  double first = pair_with_turns(shape, rope->many_turns);
  double last = pair_with_turns(shape, rope->few_turns);
  if (rope->whole_pairs) {
    first = floor_f64(first);
    last = -floor_f64(-last);
  }
  first = CONCH_MAX(first, 0.0);
  last = CONCH_MIN(last, shape->head_size - 1.0);
  return 1 - clamp_share(((double)pair - first) / (last == first ? 0.001 : last - first));
}

conch_rope conch_rope_plan(const conch_llm_shape *shape, const float *divisors) {
  conch_rope rope = {shape->head_size / 2, (float)shape->rope.magnitude};
  for (size_t pair = 0; pair < rope.pairs; pair++) {
    double frequency = pow_f64(shape->rope.theta, -(double)pair / (double)rope.pairs);
    if (shape->rope.scaling != CONCH_ROPE_UNSCALED) {
      double kept = kept_share(shape, pair, frequency);
      frequency *= kept + (1 - kept) / shape->rope.factor;
    }
    rope.frequencies[pair] = (float)(divisors ? frequency / divisors[pair] : frequency);
  }
  return rope;
}

void conch_rope_turns(const conch_rope *rope, size_t position, float *out_turns) {
  for (size_t pair = 0; pair < rope->pairs; pair++) {
    float angle = (float)position * rope->frequencies[pair];  // in single precision, as in training
    out_turns[pair] = (float)cos_f64(angle) * rope->magnitude;
    out_turns[rope->pairs + pair] = (float)sin_f64(angle) * rope->magnitude;
  }
}
