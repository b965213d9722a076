// Path-dependent TreeSHAP (Lundberg et al., arXiv:1802.03888), by quadrature.
//
// On the way to a leaf of value v, let z be the share of the training weight that passes a
// feature's splits, and o be 1 if the row passes them too, or else 0. Shapley's weights are beta
// integrals, so with a[j] = z[j] + (o[j] - z[j]) t the leaf gives feature i
//
//   v (o[i] - z[i]) * the integral, for t from 0 to 1, of the product of a[j] over j != i.
//
// That is a polynomial, which Gauss and Legendre's rule sums exactly with half as many points as
// the path has features. At each point, one pass down the tree multiplies up the a's, and one pass
// back sums the leaves. A split then credits its feature with (o - z) / a times the leaves below
// it, less what an earlier split on that feature has credited. Nothing recurses, so any depth will
// do.
#pragma once

#include "backends/forest/forest.h"
#include "base/cpu.h"
#include "base/status.h"

// Only read once made.
typedef struct conch_shap conch_shap;

// Refuses a forest with linear leaves or without covers. The forest must outlive it.
conch_status conch_shap_create(const conch_forest *forest, conch_cpu_level level,
                               conch_shap **out_shap);
// `shap` may be NULL.
void conch_shap_free(conch_shap *shap);

// For each output, a value for each feature and then the bias.
static inline size_t conch_shap_width(const conch_forest *forest) {
  return (size_t)forest->output_count * (forest->feature_count + 1);
}

size_t conch_shap_scratch_size(const conch_shap *shap);
// Explains one row, with the same bits at every level. `scratch` is aligned to CONCH_ALIGNMENT.
void conch_shap_explain(const conch_shap *shap, const void *row, bool row_in_float32, void *scratch,
                        void *out_values, bool values_in_float32);
