#include "detector/simulate/random.h"

#include <pthread.h>

#include "device/dialect/math.h"

conch_ziggurat conch_normal_ziggurat, conch_exponential_ziggurat;

// The curve is exp(-x^power / power). The lowest layer stands for the tail too.
static void stack_layers(int power, double tail_start, double area, conch_ziggurat *out) {
  double x = tail_start;
  for (int layer = 1; layer < CONCH_ZIGGURAT_LAYERS; layer++) {
    double height = exp_f64(power == 2 ? -x * x / 2 : -x);
    if (layer == 1) out->widths[0] = (float)(area / height);
    out->widths[layer] = (float)x;
    out->heights[layer] = (float)height;
    x = max_f64(-log_f64(height + area / x), 0);
    if (power == 2) x = sqrt_f64(2 * x);
  }
  out->heights[CONCH_ZIGGURAT_LAYERS] = 1;
}

static void build_ziggurats(void) {
  stack_layers(2, 3.6541528853610088, 4.92867323399e-3, &conch_normal_ziggurat);
  stack_layers(1, 7.69711747013104972, 3.949659822581572e-3, &conch_exponential_ziggurat);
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
  pthread_once(&once, build_ziggurats);
  conch_random random;
  uint64_t word = mix(mix(mix(seed) ^ event) ^ stream);
  for (int i = 0; i < 4; i++) random.state[i] = word = mix(word);
  return random;
}

static bool is_under(conch_random *random, const conch_ziggurat *ziggurat, unsigned layer,
                     float curve) {
  return conch_random_between(random, ziggurat->heights[layer], ziggurat->heights[layer + 1]) <
         curve;
}

float conch_random_exponential_at_edge(conch_random *random, unsigned layer, float x) {
  const conch_ziggurat *ziggurat = &conch_exponential_ziggurat;
  if (!layer) return ziggurat->widths[1] + conch_random_exponential(random);
  return is_under(random, ziggurat, layer, exp_f32(-x)) ? x : conch_random_exponential(random);
}

float conch_random_normal_at_edge(conch_random *random, unsigned layer, float x) {
  const conch_ziggurat *ziggurat = &conch_normal_ziggurat;
  if (layer)
    return is_under(random, ziggurat, layer, exp_f32(-x * x / 2)) ? x : conch_random_normal(random);
  for (float tail_start = ziggurat->widths[1];;) {
    float beyond = conch_random_exponential(random) / tail_start;
    if (2 * conch_random_exponential(random) > beyond * beyond)
      return with_sign_f32(tail_start + beyond, x);
  }
}

uint32_t conch_random_poisson(conch_random *random, float mean) {
  if (mean >= 5) {  // Cornish and Fisher's expansion of the quantile
    float z = conch_random_normal(random), width = sqrt_f32(mean);
    float count = mean + width * z + (z * z + 2) * (1.0f / 6 - z / (72 * width));
    return (uint32_t)max_f32(count, 0);
  }
  // The arrivals of a process of rate 1.
  uint32_t count = 0;
  while ((mean -= conch_random_exponential(random)) > 0) count++;
  return count;
}
