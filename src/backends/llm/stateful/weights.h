// A decoder's weights in our own memory, packed, in the order in which a token uses them. Nothing
// points into a file, so what happens to the files after the load does not matter.
#pragma once

#include "backends/llm/files/shape.h"
#include "backends/llm/matrix/matrix.h"
#include "backends/llm/stateful/pages.h"

// What a module is for. A module is a matrix or a vector of factors, and perhaps a bias.
typedef enum conch_role {
  CONCH_ROLE_TOKENS,
  CONCH_ROLE_POSITIONS,
  CONCH_ROLE_ROPE_DIVISORS,
  CONCH_ROLE_FINAL_NORM,
  CONCH_ROLE_OUTPUT,
  // Each layer has these.
  CONCH_ROLE_ATTENTION_NORM,
  CONCH_ROLE_QUERY_NORM,
  CONCH_ROLE_KEY_NORM,
  CONCH_ROLE_QUERY,
  CONCH_ROLE_KEY,
  CONCH_ROLE_VALUE,
  CONCH_ROLE_MIX,
  CONCH_ROLE_MLP_NORM,
  CONCH_ROLE_GATE,
  CONCH_ROLE_UP,
  CONCH_ROLE_DOWN,
  CONCH_ROLE_COUNT,
} conch_role;

// What the shape says of a module.
typedef struct conch_module_rule {
  conch_role role;
  size_t layer;
  size_t rows, columns;  // a vector has no columns
  conch_llm_need weight, bias;
} conch_module_rule;

// What the files say of it. A blob holds this as it is.
typedef struct conch_module_recipe {
  uint32_t present, has_bias, type;
} conch_module_recipe;

// Each pointer is NULL if there is no such thing.
typedef struct conch_module {
  conch_matrix matrix;
  float *factors, *bias;
} conch_module;

typedef struct conch_weights {
  conch_llm_shape shape;
  size_t count;
  conch_module_recipe *recipes;
  conch_module *modules;
  conch_pages memory;
  size_t bytes;  // of `memory` that are in use
} conch_weights;

// Once `shape` is set: makes the list of modules, with blank recipes.
conch_status conch_weights_begin(conch_weights *weights);
conch_module_rule conch_weights_rule(const conch_weights *weights, size_t index);
// Once the recipes are set: checks them against the rules, plans the matrices and counts `bytes`.
conch_status conch_weights_plan(conch_weights *weights, conch_cpu_level level);
// Then gives the modules their zeroed memory.
conch_status conch_weights_allocate(conch_weights *weights);
void conch_weights_release(conch_weights *weights);

// `layer` is 0 for the roles that the model has once.
static inline conch_module *conch_weights_module(const conch_weights *weights, size_t layer,
                                                 conch_role role) {
  return &weights->modules[layer * (CONCH_ROLE_COUNT - CONCH_ROLE_ATTENTION_NORM) + role];
}
