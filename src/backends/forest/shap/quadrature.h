// Gauss and Legendre's rule for an integral from 0 to 1.
#pragma once

#include "backends/forest/shap/layout.h"

// With n points, it is exact for polynomials below degree 2 n.
void conch_quadrature_fill(size_t vectors, conch_shap_points *out_rule);
