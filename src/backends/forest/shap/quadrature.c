#include "backends/forest/shap/quadrature.h"

#include <math.h>

#include "device/dialect/math.h"

enum { NEWTON_STEPS = 6 };  // each doubles the digits, and the first guess has two

// Legendre's polynomial of degree n at x, and its slope.
static double legendre(size_t n, double x, double *out_slope) {
  double value = x, lower = 1;
  for (size_t k = 1; k < n; k++) {
    double higher = ((double)(2 * k + 1) * x * value - (double)k * lower) / (double)(k + 1);
    lower = value;
    value = higher;
  }
  *out_slope = (double)n * (lower - x * value) / (1 - x * x);
  return value;
}

void conch_quadrature_fill(size_t vectors, conch_shap_points *out_rule) {
  size_t n = vectors * CONCH_SHAP_LANES;
  for (size_t i = 0; i < n; i++) {
    double slope = 1, root = cos_f64(M_PI * ((double)i + 0.75) / ((double)n + 0.5));
    for (int step = 0; step < NEWTON_STEPS; step++) {
      double value = legendre(n, root, &slope);
      root -= value / slope;
    }
    conch_shap_points *points = &out_rule[i / CONCH_SHAP_LANES];
    points->places[i % CONCH_SHAP_LANES] = (1 - root) / 2;
    points->weights[i % CONCH_SHAP_LANES] = 1 / ((1 - root * root) * slope * slope);
  }
}
