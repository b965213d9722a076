#include "compare/histogram.h"

#include <math.h>
#include <stdlib.h>

#include "base/macros.h"
#include "compare/side.h"

enum { FEWEST_BINS = 16, USUAL_BINS = 100, OUTLIERS_IN = 200 };
// An axis keeps within these, so that its arithmetic stays finite and its edges apart.
#define LARGEST 1e300
#define SMALLEST_STEP 1e-300
#define SMALLEST_RELATIVE_STEP 1e-13

int conch_axis_bin(const conch_axis *axis, double value) {
  if (!isfinite(value)) return CONCH_BIN_NOT_FINITE;
  if (axis->logarithmic) value = value > 0 ? log10(value) : -INFINITY;
  if (value < axis->low) return CONCH_BIN_BELOW;
  if (value >= axis->high) return CONCH_BIN_ABOVE;
  int bin = (int)((value - axis->low) * axis->bins / (axis->high - axis->low));
  return CONCH_MIN(bin, axis->bins - 1);
}

// Each value is as likely as any other to stay in the sample, and equal files give equal samples.
void conch_survey_add(conch_survey *survey, double value) {
  if (!isfinite(value)) return;
  value = CONCH_MAX(CONCH_MIN(value, LARGEST), -LARGEST);
  if (!survey->count || value < survey->least) survey->least = value;
  if (!survey->count || value > survey->most) survey->most = value;
  uint64_t place = survey->count++;
  if (place >= CONCH_SURVEY_SAMPLE) {
    double chance = (double)(conch_key_mix(conch_key_mix(0, place), 0) >> 11) * 0x1p-53;
    place = (uint64_t)(chance * (double)survey->count);
  }
  if (place < CONCH_SURVEY_SAMPLE) survey->sample[place] = value;
}

double conch_round_step(double least) {
  double power = pow(10, floor(log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static double choose_step(double low, double high, double bins, bool whole) {
  double least = CONCH_MAX(fabs(low), fabs(high)) * SMALLEST_RELATIVE_STEP;
  least = CONCH_MAX(least, whole ? 1 : SMALLEST_STEP);
  return conch_round_step(CONCH_MAX((high - low) / bins, least));
}

static int by_value(const void *first, const void *second) {
  double a = *(const double *)first, b = *(const double *)second;
  return (a > b) - (a < b);
}

conch_axis conch_survey_axis(conch_survey *survey, bool whole) {
  size_t count = (size_t)CONCH_MIN(survey->count, (uint64_t)CONCH_SURVEY_SAMPLE);
  double low = survey->least, high = survey->most;
  if (count >= OUTLIERS_IN) {
    qsort(survey->sample, count, sizeof(double), by_value);
    double first = survey->sample[count / OUTLIERS_IN];
    double last = survey->sample[count - 1 - count / OUTLIERS_IN], bulk = last - first;
    if (bulk > 0 && low < first - 3 * bulk) low = first - bulk;
    if (bulk > 0 && high > last + 3 * bulk) high = last + bulk;
  }
  if (low == high) {
    double margin = whole || !low ? 1 : fabs(low) / 2;
    low -= margin;
    high += margin;
  }
  double step = choose_step(
      low, high, CONCH_MIN(FEWEST_BINS + 2 * sqrt((double)survey->count), USUAL_BINS), whole);
  low = floor(low / step) * step;
  if (low > survey->least && low - step < survey->least) low -= step;  // the product rounded up
  if (whole) low -= 0.5;
  int bins = (int)((high - low) / step + 1.01);
  return (conch_axis){low, low + bins * step, bins, .whole = whole};
}

conch_axis conch_axis_around_zero(double reach, bool whole) {
  reach = reach ? 1.2 * CONCH_MIN(reach, LARGEST) : 1;  // so that the farthest is off the frame
  double step = choose_step(-reach, reach, USUAL_BINS, whole);
  int half = (int)(reach / step) + 1;
  return (conch_axis){-(half + 0.5) * step, (half + 0.5) * step, 2 * half + 1, .whole = whole};
}
