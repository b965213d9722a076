// Axes and counts for the report.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONCH_MOST_BINS = 104, CONCH_SURVEY_SAMPLE = 1024 };

// Bins hold their lower edge. Those of a logarithmic axis count powers of ten.
typedef struct conch_axis {
  double low, high;
  int bins;  // 0 until it has been chosen
  bool logarithmic;
  bool whole;  // of integers
} conch_axis;

// What is off the axis is counted after the bins.
enum { CONCH_BIN_BELOW = CONCH_MOST_BINS, CONCH_BIN_ABOVE, CONCH_BIN_NOT_FINITE, CONCH_BIN_PLACES };

typedef struct conch_histogram {
  uint64_t counts[CONCH_BIN_PLACES];
} conch_histogram;

int conch_axis_bin(const conch_axis *axis, double value);

// What a first pass learns of the finite values, to choose their axis. Zeroed, it is ready to use.
typedef struct conch_survey {
  uint64_t count;
  double least, most;
  double sample[CONCH_SURVEY_SAMPLE];
} conch_survey;

void conch_survey_add(conch_survey *survey, double value);
// Spans all values, unless a few outliers would squeeze the rest into a corner.
conch_axis conch_survey_axis(conch_survey *survey, bool whole);
// Spans -reach to reach, with 0 in the middle of a bin.
conch_axis conch_axis_around_zero(double reach, bool whole);

// The least of 1, 2 and 5 times a power of ten that is not below `least`.
double conch_round_step(double least);
