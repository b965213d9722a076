#include "detector/simulate/random.h"

#include <pthread.h>

#include "device/dialect/math.h"

// Marsaglia and Tsang's ziggurat: layers of equal area under the normal curve, widest first.
enum { LAYERS = 128 };
#define TAIL_START 3.442619855899
#define LAYER_AREA 9.91256303526217e-3

static float widths[LAYERS + 1], heights[LAYERS + 1];

static void stack_layers(void) {
  double x = TAIL_START;
  widths[0] = (float)(LAYER_AREA / exp_f64(-x * x / 2));
  for (int layer = 1; layer < LAYERS; layer++) {
    double height = exp_f64(-x * x / 2);
    widths[layer] = (float)x;
    heights[layer] = (float)height;
    if (layer + 1 < LAYERS) x = sqrt_f64(-2 * log_f64(height + LAYER_AREA / x));
  }
  heights[LAYERS] = 1;
}

// The step of Steele, Lea and Flood's SplitMix64.
static uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

conch_random conch_random_start(uint64_t seed, uint64_t event, conch_random_stream stream) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, stack_layers);
  conch_random random;
  uint64_t word = mix(mix(mix(seed) ^ event) ^ stream);
  for (int i = 0; i < 4; i++) random.state[i] = word = mix(word);
  return random;
}

float conch_random_exponential(conch_random *random) {
  return -log_f32(conch_random_uniform(random));
}

static float normal_tail(conch_random *random) {
  for (;;) {
    float beyond = conch_random_exponential(random) / (float)TAIL_START;
    if (2 * conch_random_exponential(random) > beyond * beyond) return (float)TAIL_START + beyond;
  }
}

static __attribute__((noinline)) float normal_at_edge(conch_random *random, int layer, float x) {
  if (!layer) return with_sign_f32(normal_tail(random), x);
  float height = conch_random_between(random, heights[layer], heights[layer + 1]);
  return height < exp_f32(-x * x / 2) ? x : conch_random_normal(random);
}

float conch_random_normal(conch_random *random) {
  uint64_t bits = conch_random_bits(random);
  int layer = (int)(bits % LAYERS);
  float x = (float)(int32_t)(bits >> 32) * 0x1p-31f * widths[layer];
  return abs_f32(x) < widths[layer + 1] ? x : normal_at_edge(random, layer, x);
}

uint32_t conch_random_poisson(conch_random *random, float mean) {
  if (mean >= 10) {  // Cornish and Fisher's expansion of the quantile
    float z = conch_random_normal(random), width = sqrt_f32(mean);
    float count = mean + width * z + (z * z + 2) * (1.0f / 6 - z / (72 * width));
    return (uint32_t)max_f32(count, 0);
  }
  float left = conch_random_uniform(random), chance = exp_f32(-mean);
  uint32_t count = 0;
  // Rounding can leave the chances' sum just short of 1.
  for (; left > chance && chance > 1e-9f; chance *= mean / (float)++count) left -= chance;
  return count;
}
