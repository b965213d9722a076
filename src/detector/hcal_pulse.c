#include "detector/hcal_pulse.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"
#include "detector/hcal_sipm_shapes.h"
#include "device/dialect/math.h"

enum { BINS = CONCH_HCAL_SHAPE_BINS };

// Convolves `series` with `other` in place, dropping what falls past the last bin.
static void convolve(double series[BINS], const double *other, int other_count) {
  for (int i = BINS - 1; i >= 0; i--) {
    double sum = 0;
    for (int j = 0; j < other_count && j <= i; j++) sum += series[i - j] * other[j];
    series[i] = sum;
  }
}

// Scintillator, drift in the photodiode and preamplifier.
static void hpd_series(double out_series[BINS]) {
  for (int j = 0; j < 174; j++)
    out_series[j] = 2 * exp_f64(-j / 8.0) + 0.7 * exp_f64(-j / 19.0) + 0.32 * exp_f64(-j / 29.3);
  static const double drift[] = {1, 1.25, 1.5, 1.75};
  convolve(out_series, drift, CONCH_COUNT_OF(drift));

  enum { PREAMPLIFIER_BINS = 36 };
  double preamplifier[PREAMPLIFIER_BINS];
  for (int j = 0; j < PREAMPLIFIER_BINS; j++) preamplifier[j] = j * exp_f64(-j * j / 81.0);
  convolve(out_series, preamplifier, PREAMPLIFIER_BINS);
}

bool conch_hcal_shape_init(int number, conch_hcal_shape *out_shape) {
  double series[BINS] = {0};
  if (number == CONCH_HCAL_SHAPE_HPD)
    hpd_series(series);
  else if (number == CONCH_HCAL_SHAPE_SIPM_DATA)
    memcpy(series, sipm_shape_of_data, sizeof sipm_shape_of_data);
  else if (number == CONCH_HCAL_SHAPE_SIPM)
    memcpy(series, sipm_shape_of_simulation, sizeof sipm_shape_of_simulation);
  else
    return false;

  out_shape->before[0] = 0;
  for (int j = 0; j < BINS; j++) out_shape->before[j + 1] = out_shape->before[j] + series[j];
  for (int j = 0; j <= BINS; j++) out_shape->before[j] /= out_shape->before[BINS];
  return true;
}

static double charge_in(const conch_hcal_shape *shape, int first, int count) {
  return shape->before[CONCH_MIN(first + count, BINS)] - shape->before[CONCH_MIN(first, BINS)];
}

// CMS's interpolation. It treats the first bin apart; as that is next to empty in every shape, the
// share is linear in the delay between whole nanoseconds.
double conch_hcal_share(const conch_hcal_shape *shape, double delay, int slice) {
  double start = 92.5 + delay;  // on a grid where the sample of interest begins at 100 ns
  int whole = (int)ceil(start);
  bool borrows = whole - start < 0.5;
  double fraction = whole - start + borrows - 0.5;
  int later = slice + 4 - whole / 25;    // slices since the one in which the pulse starts
  int head = 25 - whole % 25 - borrows;  // whole bins in that one
  if (later < 0) return 0;

  int first = later ? head + 25 * (later - 1) : 0, count = later ? 25 : head;
  double share = charge_in(shape, first, count) +
                 fraction * (charge_in(shape, first + count, 1) - charge_in(shape, first, 1));
  return !later && borrows ? share + charge_in(shape, 0, 1) : share;
}

double conch_hcal_slew_delay(conch_hcal_slew slew, double charge) {
  return fmin(fmax(slew.at_one_fc + slew.slope * log_f64(fmax(charge, 1)), 0), slew.most);
}
