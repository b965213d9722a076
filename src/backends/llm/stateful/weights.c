#include "backends/llm/stateful/weights.h"

#include "base/memory.h"

enum {
  MODEL_ROLES = CONCH_ROLE_ATTENTION_NORM,
  LAYER_ROLES = CONCH_ROLE_COUNT - MODEL_ROLES,
};

conch_status conch_weights_begin(conch_weights *weights) {
  weights->count = MODEL_ROLES + weights->shape.layers * LAYER_ROLES;
  weights->recipes = conch_calloc(weights->count, sizeof(*weights->recipes));
  weights->modules = conch_calloc(weights->count, sizeof(*weights->modules));
  return weights->recipes && weights->modules ? CONCH_OK : conch_out_of_memory();
}

conch_module_rule conch_weights_rule(const conch_weights *weights, size_t index) {
  const conch_llm_shape *shape = &weights->shape;
  const conch_llm_need absent = CONCH_LLM_ABSENT, needed = CONCH_LLM_NEEDED;
  conch_llm_need if_gpt2 = shape->family == CONCH_LLM_GPT2 ? needed : absent;
  conch_llm_need if_qwen3 = shape->family == CONCH_LLM_QWEN3 ? needed : absent;
  size_t hidden = shape->hidden, head = shape->head_size;
  const struct {
    size_t rows, columns;
    conch_llm_need weight, bias;
  } rules[CONCH_ROLE_COUNT] = {
      [CONCH_ROLE_TOKENS] = {shape->vocabulary, hidden, needed},
      [CONCH_ROLE_POSITIONS] = {shape->positions, hidden, if_gpt2},
      [CONCH_ROLE_ROPE_DIVISORS] = {head / 2, 0, if_gpt2 ? absent : CONCH_LLM_OPTIONAL},
      [CONCH_ROLE_FINAL_NORM] = {hidden, 0, needed, if_gpt2},
      [CONCH_ROLE_OUTPUT] = {shape->vocabulary, hidden, shape->output_matrix},
      [CONCH_ROLE_ATTENTION_NORM] = {hidden, 0, needed, if_gpt2},
      [CONCH_ROLE_QUERY_NORM] = {head, 0, if_qwen3},
      [CONCH_ROLE_KEY_NORM] = {head, 0, if_qwen3},
      [CONCH_ROLE_QUERY] = {shape->heads * head, hidden, needed, shape->qkv_bias},
      [CONCH_ROLE_KEY] = {shape->kv_heads * head, hidden, needed, shape->qkv_bias},
      [CONCH_ROLE_VALUE] = {shape->kv_heads * head, hidden, needed, shape->qkv_bias},
      [CONCH_ROLE_MIX] = {hidden, shape->heads * head, needed, shape->mix_bias},
      [CONCH_ROLE_MLP_NORM] = {hidden, 0, needed, if_gpt2},
      [CONCH_ROLE_GATE] = {shape->inner, hidden, if_gpt2 ? absent : needed,
                           if_gpt2 ? absent : shape->mlp_bias},
      [CONCH_ROLE_UP] = {shape->inner, hidden, needed, shape->mlp_bias},
      [CONCH_ROLE_DOWN] = {hidden, shape->inner, needed, shape->mlp_bias},
  };
  size_t layer = index < MODEL_ROLES ? 0 : (index - MODEL_ROLES) / LAYER_ROLES;
  conch_role role = (conch_role)(index - layer * LAYER_ROLES);
  return (conch_module_rule){
      role, layer, rules[role].rows, rules[role].columns, rules[role].weight, rules[role].bias};
}

static bool meets(conch_llm_need need, bool present) {
  return need != (present ? CONCH_LLM_ABSENT : CONCH_LLM_NEEDED);
}

static size_t vector_bytes(size_t count) {
  return conch_round_up(count * sizeof(float), CONCH_MATRIX_ALIGNMENT);
}

conch_status conch_weights_plan(conch_weights *weights, conch_cpu_level level) {
  weights->bytes = 0;
  for (size_t i = 0; i < weights->count; i++) {
    conch_module_rule rule = conch_weights_rule(weights, i);
    conch_module_recipe recipe = weights->recipes[i];
    conch_weight_type type;
    CONCH_TRY(conch_weight_type_from_gguf(recipe.type, &type));
    if (!meets(rule.weight, recipe.present) || !meets(rule.bias, recipe.has_bias) ||
        rule.columns % conch_weight_block_values(type)) {
      return conch_invalid("its weights do not fit the model's shape");
    }
    conch_matrix *matrix = &weights->modules[i].matrix;
    if (recipe.present && rule.columns) {
      *matrix = conch_matrix_plan(type, rule.rows, rule.columns, level);
    }
    size_t vectors = (recipe.present && !rule.columns) + !!recipe.has_bias;
    weights->bytes += matrix->bytes + vectors * vector_bytes(rule.rows);
  }
  return CONCH_OK;
}

static void *carve(char **next, size_t size) {
  *next += size;
  return *next - size;
}

conch_status conch_weights_allocate(conch_weights *weights) {
  CONCH_TRY(conch_status_wrap(conch_pages_acquire(weights->bytes, &weights->memory),
                              "the weights need %zu MB", weights->bytes / 1000000));
  char *next = weights->memory.data;
  for (size_t i = 0; i < weights->count; i++) {
    conch_module_rule rule = conch_weights_rule(weights, i);
    conch_module_recipe recipe = weights->recipes[i];
    conch_module *module = &weights->modules[i];
    if (module->matrix.bytes) module->matrix.packed = carve(&next, module->matrix.bytes);
    if (recipe.present && !rule.columns) module->factors = carve(&next, vector_bytes(rule.rows));
    if (recipe.has_bias) module->bias = carve(&next, vector_bytes(rule.rows));
  }
  return CONCH_OK;
}

void conch_weights_release(conch_weights *weights) {
  conch_pages_release(&weights->memory);
  conch_free(weights->recipes);
  conch_free(weights->modules);
}
