#include "backends/llm/files/shape.h"

#include <math.h>

#include "backends/llm/files/keys.h"
#include "codec/json_reader.h"
#include "device/dialect/math.h"

// A table has a row for each token or, in gpt2, for each position.
enum { WIDEST_ROW = 1 << 20, LONGEST_TABLE = 1 << 24 };

static const char *const family_names[] = {"gpt2", "llama", "qwen2", "qwen3"};

static void refuse(const conch_llm_keys *keys, const char *key, conch_text value) {
  conch_llm_keys_fail(
      keys, conch_fail(CONCH_UNSUPPORTED, "%s%s%s%.*s is not supported", keys->prefix, key,
                       value.size ? " " : "", CONCH_SHOW(value)));
}

static void require_absent(const conch_llm_keys *keys, const char *key) {
  if (conch_llm_keys_has(keys, key)) refuse(keys, key, (conch_text){0});
}

static void require_flag(const conch_llm_keys *keys, const char *key, bool wanted) {
  if (conch_llm_keys_flag(keys, key, wanted) != wanted) {
    refuse(keys, key, conch_text_of(wanted ? "false" : "true"));
  }
}

static void require_number(const conch_llm_keys *keys, const char *key, uint32_t wanted) {
  if (conch_llm_keys_number(keys, key, wanted) == wanted) return;
  conch_llm_keys_fail(keys, conch_fail(CONCH_UNSUPPORTED, "%s%s other than %u is not supported",
                                       keys->prefix, key, wanted));
}

// The value's place among `names`, which end with NULL. The first is the default.
static size_t read_choice(const conch_llm_keys *keys, const char *key, const char *const *names) {
  conch_text value = conch_llm_keys_text(keys, key, names[0]);
  for (size_t i = 0; names[i]; i++) {
    if (conch_text_is(value, names[i])) return i;
  }
  refuse(keys, key, value);
  return 0;
}

static uint32_t read_size(const conch_llm_keys *keys, const char *key, size_t fallback,
                          size_t most) {
  size_t size = conch_llm_keys_size(keys, key, fallback);
  if (size >= 1 && size <= most) return (uint32_t)size;
  conch_llm_keys_fail(
      keys, conch_invalid("%s%s is %zu, and must be from 1 to %zu", keys->prefix, key, size, most));
  return 1;
}

static conch_llm_need needed_if(bool condition) {
  return condition ? CONCH_LLM_NEEDED : CONCH_LLM_ABSENT;
}

static double yarn_magnitude(double factor, double weight) {
  return factor > 1 ? 1 + 0.1 * weight * log_f64(factor) : 1;
}

static void read_json_yarn(const conch_llm_keys *keys, conch_llm_rope *rope) {
  rope->few_turns = conch_llm_keys_number(keys, "beta_slow", 1);
  rope->many_turns = conch_llm_keys_number(keys, "beta_fast", 32);
  rope->whole_pairs = conch_llm_keys_flag(keys, "truncate", true);
  double above = conch_llm_keys_number(keys, "mscale", 0);
  double below = conch_llm_keys_number(keys, "mscale_all_dim", 0);
  double usual = above != 0 && below != 0
                     ? yarn_magnitude(rope->factor, above) / yarn_magnitude(rope->factor, below)
                     : yarn_magnitude(rope->factor, 1);
  rope->magnitude = conch_llm_keys_number(keys, "attention_factor", usual);
}

static void read_json_rope(const conch_llm_keys *config, conch_llm_shape *shape) {
  static const char *const scalings[] = {"default", "linear", "llama3", "yarn", NULL};
  conch_llm_keys keys = conch_llm_keys_object(
      config, conch_llm_keys_has(config, "rope_scaling") ? "rope_scaling" : "rope_parameters");
  require_number(config, "partial_rotary_factor", 1);
  require_number(&keys, "partial_rotary_factor", 1);
  require_absent(&keys, "full_attention");  // parameters for each type of layer
  conch_llm_rope *rope = &shape->rope;
  rope->theta =
      conch_llm_keys_number(&keys, "rope_theta", conch_llm_keys_number(config, "rope_theta", 1e4));
  rope->scaling = (conch_rope_scaling)read_choice(
      &keys,
      conch_llm_keys_has(&keys, "type") && !conch_llm_keys_has(&keys, "rope_type") ? "type"
                                                                                   : "rope_type",
      scalings);
  if (rope->scaling == CONCH_ROPE_UNSCALED) return;
  const char *original = "original_max_position_embeddings";
  rope->original_positions = read_size(conch_llm_keys_has(config, original) ? config : &keys,
                                       original, shape->positions, INT32_MAX);
  bool is_yarn = rope->scaling == CONCH_ROPE_YARN;
  rope->factor = conch_llm_keys_number(&keys, "factor",
                                       is_yarn ? shape->positions / rope->original_positions : 0);
  rope->few_turns = conch_llm_keys_number(&keys, "low_freq_factor", 0);
  rope->many_turns = conch_llm_keys_number(&keys, "high_freq_factor", 0);
  if (is_yarn) read_json_yarn(&keys, rope);
}

static void read_json_windows(const conch_llm_keys *keys, conch_llm_shape *shape) {
  if (!conch_llm_keys_flag(keys, "use_sliding_window", false)) return;
  if (conch_llm_keys_raw(keys, "sliding_window").data == NULL) return;
  uint32_t window = read_size(keys, "sliding_window", CONCH_LLM_REQUIRED, INT32_MAX);
  conch_text types = conch_llm_keys_raw(keys, "layer_types");
  if (!types.data) {
    size_t first = conch_llm_keys_size(keys, "max_window_layers", 28);
    for (size_t layer = first; layer < shape->layers; layer++) shape->windows[layer] = window;
    return;
  }
  conch_json_reader json = conch_json_read(types, keys->arena);
  conch_json_enter_array(&json);
  size_t count = 0;
  for (conch_text type; conch_json_next_item(&json) && conch_json_read_string(&json, &type);
       count++) {
    bool slides = conch_text_is(type, "sliding_attention");
    if (!slides && !conch_text_is(type, "full_attention")) refuse(keys, "layer_types", type);
    if (slides && count < shape->layers) shape->windows[count] = window;
  }
  if (conch_json_failed(&json) || count != shape->layers) {
    conch_llm_keys_fail(keys, conch_invalid("layer_types must list a type for each layer"));
  }
}

static void read_json_gpt2(const conch_llm_keys *keys, conch_llm_shape *shape) {
  static const char *const tanh_gelus[] = {"gelu_new", "gelu_pytorch_tanh", "gelu_fast", NULL};
  read_choice(keys, "activation_function", tanh_gelus);
  require_flag(keys, "scale_attn_weights", true);
  require_flag(keys, "scale_attn_by_inverse_layer_idx", false);
  require_flag(keys, "add_cross_attention", false);
  shape->layers = read_size(keys, "n_layer", 12, CONCH_LLM_MOST_LAYERS);
  shape->hidden = read_size(keys, "n_embd", 768, WIDEST_ROW);
  shape->inner = read_size(keys, "n_inner", 4 * (size_t)shape->hidden, WIDEST_ROW);
  shape->heads = shape->kv_heads = read_size(keys, "n_head", 12, WIDEST_ROW);
  shape->head_size = shape->hidden / shape->heads;
  shape->positions = read_size(keys, "n_positions", 1024, LONGEST_TABLE);
  shape->vocabulary = read_size(keys, "vocab_size", 50257, LONGEST_TABLE);
  shape->epsilon = (float)conch_llm_keys_number(keys, "layer_norm_epsilon", 1e-5);
  shape->qkv_bias = shape->mix_bias = shape->mlp_bias = CONCH_LLM_NEEDED;
}

static void read_json_llama(const conch_llm_keys *keys, conch_llm_shape *shape) {
  static const char *const silus[] = {"silu", "swish", NULL};
  read_choice(keys, "hidden_act", silus);
  bool is_llama = shape->family == CONCH_LLM_LLAMA, is_qwen2 = shape->family == CONCH_LLM_QWEN2;
  shape->layers = read_size(keys, "num_hidden_layers", CONCH_LLM_REQUIRED, CONCH_LLM_MOST_LAYERS);
  shape->hidden = read_size(keys, "hidden_size", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->inner = read_size(keys, "intermediate_size", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->heads = read_size(keys, "num_attention_heads", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->kv_heads = read_size(keys, "num_key_value_heads", shape->heads, WIDEST_ROW);
  shape->head_size = read_size(
      keys, "head_dim", is_llama || is_qwen2 ? shape->hidden / shape->heads : 128, WIDEST_ROW);
  shape->positions = read_size(keys, "max_position_embeddings", is_llama ? 2048 : 32768, INT32_MAX);
  shape->vocabulary = read_size(keys, "vocab_size", CONCH_LLM_REQUIRED, LONGEST_TABLE);
  shape->epsilon = (float)conch_llm_keys_number(keys, "rms_norm_eps", 1e-6);
  bool biased = !is_qwen2 && conch_llm_keys_flag(keys, "attention_bias", false);
  shape->qkv_bias = needed_if(biased || is_qwen2);
  shape->mix_bias = needed_if(biased);
  shape->mlp_bias = needed_if(is_llama && conch_llm_keys_flag(keys, "mlp_bias", false));
  read_json_rope(keys, shape);
  if (!is_llama) read_json_windows(keys, shape);
}

static void read_json(const conch_llm_keys *keys, conch_llm_shape *shape) {
  bool is_gpt2 = shape->family == CONCH_LLM_GPT2;
  require_absent(keys, "quantization_config");
  bool tied = conch_llm_keys_flag(keys, "tie_word_embeddings", is_gpt2);
  shape->output_matrix = tied ? CONCH_LLM_OPTIONAL : CONCH_LLM_NEEDED;
  (is_gpt2 ? read_json_gpt2 : read_json_llama)(keys, shape);
}

static void read_gguf_rope(const conch_llm_keys *keys, conch_llm_shape *shape) {
  static const char *const scalings[] = {"linear", "none", "yarn", NULL};
  static const conch_rope_scaling meanings[] = {CONCH_ROPE_LINEAR, CONCH_ROPE_UNSCALED,
                                                CONCH_ROPE_YARN};
  require_number(keys, "rope.dimension_count", shape->head_size);
  require_absent(keys, "rope.scaling.yarn_log_multiplier");
  conch_llm_rope *rope = &shape->rope;
  rope->theta = conch_llm_keys_number(keys, "rope.freq_base", 1e4);
  rope->scaling = meanings[read_choice(keys, "rope.scaling.type", scalings)];
  rope->factor = conch_llm_keys_number(keys, "rope.scaling.factor",
                                       conch_llm_keys_number(keys, "rope.scale_linear", 0));
  if (rope->factor == 0) rope->scaling = CONCH_ROPE_UNSCALED;
  rope->magnitude = conch_llm_keys_number(keys, "rope.scaling.attn_factor", 1);
  if (rope->scaling != CONCH_ROPE_YARN) return;
  rope->original_positions =
      read_size(keys, "rope.scaling.original_context_length", shape->positions, INT32_MAX);
  rope->few_turns = conch_llm_keys_number(keys, "rope.scaling.yarn_beta_slow", 1);
  rope->many_turns = conch_llm_keys_number(keys, "rope.scaling.yarn_beta_fast", 32);
  rope->whole_pairs = true;
  rope->magnitude *= yarn_magnitude(rope->factor, 1);
}

static void read_gguf(const conch_llm_keys *keys, size_t vocabulary, conch_llm_shape *shape) {
  bool is_gpt2 = shape->family == CONCH_LLM_GPT2;
  conch_llm_keys split = *keys;
  split.prefix = "split.";
  if (conch_llm_keys_size(&split, "count", 1) > 1) refuse(&split, "count", CONCH_TEXT("above 1"));
  require_number(keys, "expert_count", 0);
  require_number(keys, "attention.sliding_window", 0);
  require_flag(keys, "attention.causal", true);
  shape->layers = read_size(keys, "block_count", CONCH_LLM_REQUIRED, CONCH_LLM_MOST_LAYERS);
  shape->hidden = read_size(keys, "embedding_length", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->inner = read_size(keys, "feed_forward_length", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->heads = read_size(keys, "attention.head_count", CONCH_LLM_REQUIRED, WIDEST_ROW);
  shape->kv_heads = read_size(keys, "attention.head_count_kv", shape->heads, WIDEST_ROW);
  shape->head_size =
      read_size(keys, "attention.key_length", shape->hidden / shape->heads, WIDEST_ROW);
  require_number(keys, "attention.value_length", shape->head_size);
  shape->positions =
      read_size(keys, "context_length", CONCH_LLM_REQUIRED, is_gpt2 ? LONGEST_TABLE : INT32_MAX);
  shape->vocabulary =
      read_size(keys, "vocab_size", vocabulary ? vocabulary : CONCH_LLM_REQUIRED, LONGEST_TABLE);
  const char *epsilon =
      is_gpt2 ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  shape->epsilon = (float)conch_llm_keys_number(keys, epsilon, NAN);
  if (isnan(shape->epsilon)) {
    conch_llm_keys_fail(keys, conch_invalid("%s%s is missing", keys->prefix, epsilon));
  }
  shape->output_matrix = CONCH_LLM_OPTIONAL;
  shape->mix_bias = shape->mlp_bias = is_gpt2 ? CONCH_LLM_NEEDED : CONCH_LLM_OPTIONAL;
  shape->qkv_bias = shape->family == CONCH_LLM_QWEN2 ? CONCH_LLM_NEEDED : shape->mix_bias;
  if (!is_gpt2) read_gguf_rope(keys, shape);
}

static conch_status check_rope(conch_llm_shape *shape) {
  const conch_llm_rope *rope = &shape->rope;
  if (shape->head_size % 2) return conch_invalid("RoPE needs heads of an even size");
  if (!(rope->theta > 1)) return conch_invalid("RoPE's theta must be above 1");
  if (rope->scaling == CONCH_ROPE_UNSCALED) return CONCH_OK;
  if (!(rope->factor >= 1)) return conch_invalid("RoPE's scaling needs a factor of at least 1");
  if (rope->scaling == CONCH_ROPE_LINEAR) return CONCH_OK;
  if (!(rope->few_turns > 0 && rope->many_turns >= rope->few_turns)) {
    return conch_invalid(rope->scaling == CONCH_ROPE_YARN
                             ? "RoPE's scaling needs 0 < beta_slow <= beta_fast"
                             : "RoPE's scaling needs 0 < low_freq_factor <= high_freq_factor");
  }
  // Models that offer yarn as an option leave their count of positions as it was without.
  double extended = CONCH_MIN(rope->original_positions * rope->factor, (double)INT32_MAX);
  if (rope->scaling == CONCH_ROPE_YARN && extended > shape->positions) {
    shape->positions = (uint32_t)extended;
  }
  return CONCH_OK;
}

static conch_status check(conch_llm_shape *shape) {
  if (shape->heads % shape->kv_heads) {
    return conch_invalid("its %u heads are not a multiple of its %u KV heads", shape->heads,
                         shape->kv_heads);
  }
  if (shape->head_size > CONCH_LLM_LARGEST_HEAD) {
    return conch_fail(CONCH_UNSUPPORTED, "heads of %u values are not supported; the limit is %d",
                      shape->head_size, CONCH_LLM_LARGEST_HEAD);
  }
  if (!(shape->epsilon >= 0)) return conch_invalid("the epsilon of its norms is negative");
  if (shape->family != CONCH_LLM_GPT2) return check_rope(shape);
  if (shape->heads * shape->head_size == shape->hidden && shape->kv_heads == shape->heads) {
    return CONCH_OK;
  }
  return conch_invalid("its %u heads do not share out its %u values", shape->heads, shape->hidden);
}

static conch_status read_shape(conch_llm_files *files, conch_llm_shape *shape) {
  size_t family = 0;
  while (!conch_text_is(files->architecture, family_names[family])) {
    if (++family < CONCH_COUNT_OF(family_names)) continue;
    if (!files->architecture.size) {
      return conch_invalid("%s is missing", files->gguf ? "general.architecture" : "model_type");
    }
    return conch_fail(CONCH_UNSUPPORTED,
                      "the architecture '%.*s' is not supported; gpt2, llama, qwen2 and qwen3 are",
                      CONCH_SHOW(files->architecture));
  }
  static const char *const prefixes[] = {"gpt2.", "llama.", "qwen2.", "qwen3."};
  *shape = (conch_llm_shape){.family = (conch_llm_family)family, .rope.magnitude = 1};
  conch_status status = CONCH_OK;
  conch_llm_keys keys = {files->config, files->gguf, files->gguf ? prefixes[family] : "",
                         &files->store.arena, &status};
  if (files->gguf) {
    read_gguf(&keys, files->vocabulary, shape);
  } else {
    read_json(&keys, shape);
  }
  return status ? status : check(shape);
}

conch_status conch_llm_read_shape(conch_llm_files *files, conch_llm_shape *out_shape) {
  if (!files->gguf && !files->config.data) {
    return conch_fail(CONCH_NOT_FOUND, "there is no config.json beside the weights");
  }
  return conch_status_wrap(read_shape(files, out_shape), "%s",
                           files->gguf ? files->gguf->file->path : "config.json");
}
