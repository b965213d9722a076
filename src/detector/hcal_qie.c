#include "detector/hcal_qie.h"

#include <math.h>
#include <stdbool.h>

enum { MAX_SECTIONS = 5 };

// Each range is a few sections of equal bins, and `growth` times as coarse as the range below.
typedef struct scale {
  double starts[CONCH_QIE_RANGES];
  double growth[CONCH_QIE_RANGES];
  struct {
    int bins, width;
  } sections[MAX_SECTIONS];
} scale;

static const scale *scale_of(conch_qie_chip chip) {
  static const scale qie8 = {
      {-1, 57, 347, 1797}, {1, 5, 25, 125}, {{15, 1}, {7, 2}, {4, 3}, {3, 4}, {3, 5}}};
  static const scale qie11 = {
      {-0.5, 171.5, 1547.5, 12555.5}, {1, 8, 64, 512}, {{16, 1}, {20, 2}, {21, 4}, {7, 8}}};
  return chip == CONCH_QIE8 ? &qie8 : &qie11;
}

static int last_mantissa(conch_qie_chip chip) {
  return (1 << conch_qie_mantissa_bits(chip)) - 1;
}

static double lower_edge(conch_qie_chip chip, int code) {
  const scale *s = scale_of(chip);
  int range = code >> conch_qie_mantissa_bits(chip), left = code & last_mantissa(chip), below = 0;
  for (int i = 0; left > 0; left -= s->sections[i++].bins)
    below += (left < s->sections[i].bins ? left : s->sections[i].bins) * s->sections[i].width;
  double as_cms_rounds = chip == CONCH_QIE11 && code >= 253 ? 0.5 : 0;
  return s->starts[range] + s->growth[range] * below + as_cms_rounds;
}

double conch_qie_centre(conch_qie_chip chip, int code) {
  if ((code & last_mantissa(chip)) == last_mantissa(chip))
    return (3 * lower_edge(chip, code) - lower_edge(chip, code - 1)) / 2;
  return (lower_edge(chip, code) + lower_edge(chip, code + 1)) / 2;
}

static double step_above(conch_qie_chip chip, int code) {
  return conch_qie_centre(chip, code + 1) - conch_qie_centre(chip, code);
}

double conch_qie_bin_size(conch_qie_chip chip, int code) {
  int last = last_mantissa(chip), mantissa = code & last;
  if (mantissa == 0 || mantissa == last - 1) return step_above(chip, code);
  if (mantissa == 1 || mantissa == last) return step_above(chip, code - 1);
  double up = step_above(chip, code), down = step_above(chip, code - 1), mean = (up + down) / 2;
  if (fabs(up - down) < 0.01 * mean) return mean;
  // Where two sections meet, take the step that continues its own side.
  bool up_continues =
      fabs(up - step_above(chip, code + 1)) < fabs(down - step_above(chip, code - 2));
  return up_continues ? up : down;
}

uint8_t conch_qie_encode(conch_qie_chip chip, double counts) {
  const scale *s = scale_of(chip);
  int code = 0;
  for (int range = 0; range < CONCH_QIE_RANGES; range++) {
    double left = (counts - s->starts[range]) / s->growth[range];
    if (!(left > 0)) return (uint8_t)code;
    for (int i = 0; i < MAX_SECTIONS; i++) {
      int span = s->sections[i].bins * s->sections[i].width;
      if (left < span) return (uint8_t)(code + (int)left / s->sections[i].width);
      left -= span;
      code += s->sections[i].bins;
    }
  }
  return (uint8_t)(code - 1);
}
