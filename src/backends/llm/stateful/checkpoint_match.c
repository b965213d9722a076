#include <inttypes.h>
#include <stdio.h>

#include "backends/llm/files/gguf.h"
#include "backends/llm/files/safetensors.h"
#include "backends/llm/stateful/checkpoint.h"

typedef enum naming { AS_LLAMA, AS_GPT2, AS_GGUF, NAMING_COUNT } naming;

static const char *const model_prefixes[NAMING_COUNT] = {"model.", "transformer.", ""};
static const char *const layer_prefixes[NAMING_COUNT] = {"layers", "h", "blk"};
static const char *const role_names[CONCH_ROLE_COUNT][NAMING_COUNT] = {
    [CONCH_ROLE_TOKENS] = {"embed_tokens", "wte", "token_embd"},
    [CONCH_ROLE_POSITIONS] = {NULL, "wpe", "position_embd"},
    [CONCH_ROLE_ROPE_DIVISORS] = {NULL, NULL, "rope_freqs"},
    [CONCH_ROLE_FINAL_NORM] = {"norm", "ln_f", "output_norm"},
    [CONCH_ROLE_OUTPUT] = {"lm_head", "lm_head", "output"},
    [CONCH_ROLE_ATTENTION_NORM] = {"input_layernorm", "ln_1", "attn_norm"},
    [CONCH_ROLE_QUERY_NORM] = {"self_attn.q_norm", NULL, "attn_q_norm"},
    [CONCH_ROLE_KEY_NORM] = {"self_attn.k_norm", NULL, "attn_k_norm"},
    [CONCH_ROLE_QUERY] = {"self_attn.q_proj", "attn.c_attn", "attn_q"},
    [CONCH_ROLE_KEY] = {"self_attn.k_proj", "attn.c_attn", "attn_k"},
    [CONCH_ROLE_VALUE] = {"self_attn.v_proj", "attn.c_attn", "attn_v"},
    [CONCH_ROLE_MIX] = {"self_attn.o_proj", "attn.c_proj", "attn_output"},
    [CONCH_ROLE_MLP_NORM] = {"post_attention_layernorm", "ln_2", "ffn_norm"},
    [CONCH_ROLE_GATE] = {"mlp.gate_proj", NULL, "ffn_gate"},
    [CONCH_ROLE_UP] = {"mlp.up_proj", "mlp.c_fc", "ffn_up"},
    [CONCH_ROLE_DOWN] = {"mlp.down_proj", "mlp.c_proj", "ffn_down"},
};
// Masks and tables that older checkpoints saved.
static const char *const needless_endings[] = {".attn.bias", ".attn.masked_bias",
                                               ".rotary_emb.inv_freq"};

typedef struct matcher {
  const conch_llm_tensors *tensors;
  const conch_weights *weights;
  const char *weights_name;
  naming naming;
} matcher;

conch_status conch_checkpoint_list(conch_llm_files *files, conch_llm_tensors *out_tensors) {
  if (files->gguf) return conch_gguf_list_tensors(files->gguf, out_tensors);
  if (files->weights_name) {
    return conch_safetensors_list(&files->store, files->weights_name, out_tensors);
  }
  return conch_fail(CONCH_NOT_FOUND,
                    "the STATEFUL pipeline needs weights in a .safetensors or .gguf file%s",
                    conch_llm_store_has(&files->store, "pytorch_model.bin")
                        ? "; pytorch_model.bin is not supported"
                        : ", and there is none");
}

static void print_shape(char *text, size_t room, const uint64_t *shape, size_t rank) {
  text[0] = '\0';
  for (size_t axis = 0, at = 0; axis < rank; axis++) {
    at += (size_t)snprintf(text + at, room - at, "%s%" PRIu64, axis ? ", " : "", shape[axis]);
  }
}

static conch_status check_tensor(const conch_llm_tensor *tensor, const uint64_t *shape,
                                 size_t rank) {
  if (tensor->other_type.size) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "%s: tensor '%.*s': the type %.*s is not supported; F32, F16 and BF16 are",
                      tensor->file->path, CONCH_SHOW(tensor->name), CONCH_SHOW(tensor->other_type));
  }
  if (tensor->rank == rank && !memcmp(tensor->shape, shape, rank * sizeof(*shape))) return CONCH_OK;
  char found[24 * CONCH_LLM_MOST_AXES], wanted[sizeof(found)];
  print_shape(found, sizeof(found), tensor->shape, tensor->rank);
  print_shape(wanted, sizeof(wanted), shape, rank);
  return conch_invalid("%s: tensor '%.*s' has the shape [%s], but the model's sizes need [%s]",
                       tensor->file->path, CONCH_SHOW(tensor->name), found, wanted);
}

// A checkpoint of the model without its output matrix has no prefix.
static conch_status find(const matcher *self, const char *stem, const char *suffix,
                         conch_llm_need need, const uint64_t *shape, size_t rank,
                         const conch_llm_tensor **out_tensor) {
  if (need == CONCH_LLM_ABSENT) return CONCH_OK;
  const char *prefix = strcmp(stem, "lm_head") != 0 ? model_prefixes[self->naming] : "";
  char name[128];
  snprintf(name, sizeof(name), "%s%s.%s", prefix, stem, suffix);
  conch_llm_tensor *tensor = conch_llm_tensors_find(self->tensors, conch_text_of(name));
  if (!tensor) tensor = conch_llm_tensors_find(self->tensors, conch_text_of(name + strlen(prefix)));
  if (!tensor && need == CONCH_LLM_OPTIONAL) return CONCH_OK;
  if (!tensor) return conch_invalid("%s: tensor '%s' is missing", self->weights_name, name);
  tensor->used = true;
  *out_tensor = tensor;
  return check_tensor(tensor, shape, rank);
}

static conch_status find_origin(const matcher *self, conch_module_rule rule,
                                conch_module_origin *origin) {
  const conch_llm_shape *model = &self->weights->shape;
  const char *name = role_names[rule.role][self->naming];
  if (!name) return CONCH_OK;
  bool in_layer = rule.role >= CONCH_ROLE_ATTENTION_NORM;
  bool is_qkv = rule.role >= CONCH_ROLE_QUERY && rule.role <= CONCH_ROLE_VALUE;
  uint64_t rows = rule.rows;
  if (is_qkv && model->family == CONCH_LLM_GPT2) {
    if (self->naming == AS_GGUF) name = "attn_qkv";
    origin->first_row = (rule.role - CONCH_ROLE_QUERY) * rule.rows;
    rows *= 3;
  }
  origin->transposed = self->naming == AS_GPT2 && in_layer && rule.columns;
  if (self->naming == AS_GGUF && model->family == CONCH_LLM_LLAMA && is_qkv &&
      rule.role != CONCH_ROLE_VALUE) {
    origin->interleaved_head = model->head_size;
  }
  char stem[64];
  if (in_layer)
    snprintf(stem, sizeof(stem), "%s.%zu.%s", layer_prefixes[self->naming], rule.layer, name);
  if (in_layer) name = stem;
  uint64_t shape[] = {origin->transposed ? rule.columns : rows,
                      origin->transposed ? rows : rule.columns};
  CONCH_TRY(find(self, name, "weight", rule.weight, shape, rule.columns ? 2 : 1, &origin->weight));
  return find(self, name, "bias", rule.bias, &rows, 1, &origin->bias);
}

static conch_status check_all_used(const conch_llm_tensors *tensors) {
  for (size_t i = 0; i < tensors->count; i++) {
    const conch_llm_tensor *tensor = &tensors->items[i];
    bool accounted = tensor->used;
    for (size_t k = 0; k < CONCH_COUNT_OF(needless_endings); k++) {
      accounted |= conch_text_ends_with(tensor->name, needless_endings[k]);
    }
    if (accounted) continue;
    return conch_invalid("%s: tensor '%.*s' has no place in a model of this architecture and size",
                         tensor->file->path, CONCH_SHOW(tensor->name));
  }
  return CONCH_OK;
}

// Many files with tied embeddings hold them twice.
static conch_status drop_if_copy(const conch_llm_tensor *original,
                                 const conch_llm_tensor **tensor) {
  const conch_llm_tensor *copy = *tensor;
  if (!copy || !original || copy->type != original->type) return CONCH_OK;
  char ours[16 << 10], theirs[sizeof(ours)];
  for (uint64_t at = 0; at < copy->size; at += sizeof(ours)) {
    size_t size = CONCH_MIN(copy->size - at, sizeof(ours));
    CONCH_TRY(conch_llm_file_read(copy->file, copy->offset + at, ours, size));
    CONCH_TRY(conch_llm_file_read(original->file, original->offset + at, theirs, size));
    if (memcmp(ours, theirs, size) != 0) return CONCH_OK;
  }
  *tensor = NULL;
  return CONCH_OK;
}

// The logits suffer most from four bits, and positions are never multiplied.
static conch_weight_type type_to_keep(conch_module_rule rule, conch_weight_type source,
                                      conch_llm_weights narrowing) {
  if (narrowing == CONCH_LLM_WEIGHTS_KEPT || rule.role == CONCH_ROLE_POSITIONS) return source;
  bool four_bits = narrowing == CONCH_LLM_WEIGHTS_Q4_0 && rule.role >= CONCH_ROLE_ATTENTION_NORM;
  return conch_weight_type_narrowed(source, four_bits ? CONCH_WEIGHT_Q4_0 : CONCH_WEIGHT_Q8_0,
                                    rule.columns);
}

conch_status conch_checkpoint_match(const conch_llm_files *files, conch_llm_tensors *tensors,
                                    conch_llm_weights narrowing, conch_weights *weights,
                                    conch_module_origin *origins) {
  naming of_folder = weights->shape.family == CONCH_LLM_GPT2 ? AS_GPT2 : AS_LLAMA;
  matcher self = {tensors, weights, files->weights_name, files->gguf ? AS_GGUF : of_folder};
  for (size_t i = 0; i < weights->count; i++) {
    CONCH_TRY(find_origin(&self, conch_weights_rule(weights, i), &origins[i]));
  }
  CONCH_TRY(check_all_used(tensors));
  if (weights->shape.output_matrix == CONCH_LLM_OPTIONAL) {
    CONCH_TRY(drop_if_copy(origins[CONCH_ROLE_TOKENS].weight, &origins[CONCH_ROLE_OUTPUT].weight));
  }
  for (size_t i = 0; i < weights->count; i++) {
    conch_module_rule rule = conch_weights_rule(weights, i);
    const conch_llm_tensor *weight = origins[i].weight;
    weights->recipes[i] = (conch_module_recipe){
        .present = weight != NULL,
        .has_bias = origins[i].bias != NULL,
        .type = weight && rule.columns ? type_to_keep(rule, weight->type, narrowing) : 0,
    };
  }
  return CONCH_OK;
}
