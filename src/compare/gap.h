// How far apart two numbers are.
#pragma once

#include "compare/findings.h"

typedef struct conch_gap {
  bool finite;  // both are; only then do the measures below hold
  bool alike;   // both are NaN
  double absolute;
  double relative;  // to the larger magnitude
  uint64_t ulp;     // steps of the coarser floating-point type, or of 1 if either is an integer
} conch_gap;

// In any bit; or, if the types differ, in value or in the sign of a zero.
bool conch_elements_differ(conch_dtype a_type, const void *a, conch_dtype b_type, const void *b);
conch_gap conch_gap_between(conch_dtype a_type, const void *a, conch_dtype b_type, const void *b);
bool conch_gap_is_within(const conch_gap *gap, const conch_tolerance *tolerance);

// Any numeric element, to the nearest double.
double conch_element_number(conch_dtype type, const void *element);
