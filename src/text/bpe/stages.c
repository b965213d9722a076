// tokenizer.json's normalizer, pre_tokenizer, post_processor and decoder.
#include <utf8proc.h>

#include "text/bpe/builder.h"

typedef struct stage_reader {
  conch_tokenizer *tokenizer;
  bool fused;  // the decoder has joined the tokens
} stage_reader;

typedef conch_status read_part(stage_reader *self, conch_value part);

static bool has_type(conch_value part, const char *type) {
  return conch_value_is_string(conch_value_member(part, "type"), type);
}

static bool flag(conch_value part, const char *key, bool by_default) {
  conch_value value = conch_value_member(part, key);
  return conch_value_is_nothing(value) ? by_default : conch_value_is_true(value);
}

static conch_status get_text(conch_value part, const char *key, conch_text *out_text) {
  conch_value value = conch_value_member(part, key);
  *out_text = (conch_text){0};
  if (value.kind != CONCH_VALUE_STRING) return conch_invalid("'%s' should be a string", key);
  *out_text = value.text;
  return CONCH_OK;
}

static conch_status refuse(conch_value part, const char *detail) {
  conch_text type;
  CONCH_TRY(get_text(part, "type", &type));
  return conch_fail(CONCH_UNSUPPORTED, "%.*s%s is not supported", CONCH_SHOW(type), detail);
}

static conch_status add_plain_step(stage_reader *self, conch_bpe_step step) {
  return conch_tokenizer_add_step(self->tokenizer, step, (conch_text){0}, false);
}

static conch_status add_step_with_pattern(stage_reader *self, conch_bpe_step step,
                                          conch_value part) {
  conch_value pattern = conch_value_member(part, "pattern");
  bool is_literal = conch_value_is_nothing(conch_value_member(pattern, "Regex"));
  conch_text source;
  CONCH_TRY(get_text(pattern, is_literal ? "String" : "Regex", &source));
  return conch_tokenizer_add_step(self->tokenizer, step, source, is_literal);
}

static conch_status read_normalizer(stage_reader *self, conch_value part) {
  static const struct {
    const char *name;
    int options;
  } forms[] = {{"NFC", UTF8PROC_COMPOSE},
               {"NFD", UTF8PROC_DECOMPOSE},
               {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
               {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
  conch_bpe_step step = {.kind = CONCH_BPE_NORMALIZE};
  for (size_t i = 0; i < CONCH_COUNT_OF(forms); i++) {
    step.form = forms[i].options | UTF8PROC_STABLE;
    if (has_type(part, forms[i].name)) return add_plain_step(self, step);
  }
  if (has_type(part, "Prepend")) {
    step.kind = CONCH_BPE_PREPEND;
    CONCH_TRY(get_text(part, "prepend", &step.text));
    return add_plain_step(self, step);
  }
  if (!has_type(part, "Replace")) return refuse(part, "");
  step.kind = CONCH_BPE_REPLACE;
  CONCH_TRY(get_text(part, "content", &step.text));
  return add_step_with_pattern(self, step, part);
}

static conch_status read_split(stage_reader *self, conch_value part) {
  static const char *const modes[] = {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                                      "Contiguous"};
  conch_bpe_step step = {.kind = CONCH_BPE_SPLIT, .inverted = flag(part, "invert", false)};
  for (; step.mode < CONCH_COUNT_OF(modes); step.mode++) {
    if (conch_value_is_string(conch_value_member(part, "behavior"), modes[step.mode])) {
      return add_step_with_pattern(self, step, part);
    }
  }
  return refuse(part, " with that behavior");
}

static bool metaspace_prepends(conch_value part) {
  return flag(part, "add_prefix_space", true) &&
         !conch_value_is_string(conch_value_member(part, "prepend_scheme"), "never");
}

static conch_status read_metaspace(stage_reader *self, conch_value part) {
  conch_bpe_step step = {.kind = CONCH_BPE_REPLACE, .only_if_missing = true};
  CONCH_TRY(get_text(part, "replacement", &step.text));
  CONCH_TRY(conch_tokenizer_add_step(self->tokenizer, step, CONCH_TEXT(" "), true));
  conch_value scheme = conch_value_member(part, "prepend_scheme");
  step.kind = CONCH_BPE_PREPEND;
  step.only_at_start = conch_value_is_string(scheme, "first");
  if (metaspace_prepends(part)) {
    if (!step.only_at_start && !conch_value_is_nothing(scheme) &&
        !conch_value_is_string(scheme, "always")) {
      return refuse(part, " with that prepend_scheme");
    }
    CONCH_TRY(add_plain_step(self, step));
  }
  if (!flag(part, "split", true)) return CONCH_OK;
  conch_bpe_step split = {.kind = CONCH_BPE_SPLIT, .mode = CONCH_SPLIT_MERGED_WITH_NEXT};
  return conch_tokenizer_add_step(self->tokenizer, split, step.text, true);
}

static conch_status read_pre_tokenizer(stage_reader *self, conch_value part) {
  conch_tokenizer *tokenizer = self->tokenizer;
  if (tokenizer->model.byte_level) return refuse(part, " after ByteLevel");
  if (has_type(part, "Split")) return read_split(self, part);
  if (has_type(part, "Metaspace")) return read_metaspace(self, part);
  if (has_type(part, "Digits")) {
    bool each = flag(part, "individual_digits", false);
    return conch_tokenizer_add_split(tokenizer, each ? "\\p{N}" : "\\p{N}+");
  }
  if (!has_type(part, "ByteLevel")) return refuse(part, "");
  tokenizer->model.byte_level = true;
  conch_bpe_step space = {
      .kind = CONCH_BPE_PREPEND, .text = CONCH_TEXT(" "), .only_if_missing = true};
  if (flag(part, "add_prefix_space", true)) CONCH_TRY(add_plain_step(self, space));
  if (!flag(part, "use_regex", true)) return CONCH_OK;
  return conch_tokenizer_add_split(tokenizer, CONCH_GPT2_PATTERN);
}

static conch_status add_special_token(conch_tokenizer *tokenizer, conch_value part,
                                      conch_value item, conch_affix *affix) {
  conch_text name;
  CONCH_TRY(get_text(conch_value_member(item, "SpecialToken"), "id", &name));
  const char *key = conch_arena_copy_text(&tokenizer->arena, name).data;
  if (!key) return conch_out_of_memory();
  conch_value token = conch_value_member(conch_value_member(part, "special_tokens"), key);
  conch_value ids = conch_value_member(token, "ids");
  if (ids.kind != CONCH_VALUE_LIST) return conch_invalid("'%.*s' has no ids", CONCH_SHOW(name));
  for (size_t i = 0; i < ids.count; i++) {
    int64_t id = ids.items[i].kind == CONCH_VALUE_INTEGER ? ids.items[i].integer : CONCH_NO_TOKEN;
    CONCH_TRY(conch_tokenizer_add_affix(tokenizer, affix, id));
  }
  return CONCH_OK;
}

static conch_status read_post_processor(stage_reader *self, conch_value part) {
  conch_tokenizer *tokenizer = self->tokenizer;
  if (has_type(part, "ByteLevel")) return CONCH_OK;  // it only moves offsets
  if (!has_type(part, "TemplateProcessing")) return refuse(part, "");
  if (tokenizer->prefix.count || tokenizer->suffix.count) return refuse(part, " twice");
  conch_value items = conch_value_member(part, "single");
  size_t text_count = 0;
  for (size_t i = 0; items.kind == CONCH_VALUE_LIST && i < items.count; i++) {
    if (!conch_value_is_nothing(conch_value_member(items.items[i], "Sequence"))) {
      text_count++;
      continue;
    }
    conch_affix *affix = text_count ? &tokenizer->suffix : &tokenizer->prefix;
    CONCH_TRY(add_special_token(tokenizer, part, items.items[i], affix));
  }
  return text_count == 1 ? CONCH_OK : refuse(part, " that does not have the text once");
}

static bool is_integer(conch_value value, int64_t integer) {
  return value.kind == CONCH_VALUE_INTEGER && value.integer == integer;
}

static conch_status read_decoder(stage_reader *self, conch_value part) {
  conch_tokenizer *tokenizer = self->tokenizer;
  conch_bpe_decoding *decoding = &tokenizer->decoding;
  bool of_spaces = conch_value_is_string(conch_value_member(part, "content"), " ");
  bool is_first = !decoding->byte_tokens && !decoding->space.size && !self->fused;
  if (decoding->byte_level) return refuse(part, " after ByteLevel");
  if (has_type(part, "ByteLevel") && is_first) {
    decoding->byte_level = true;
  } else if (has_type(part, "Metaspace") && !decoding->space.size) {
    tokenizer->drops_first_space = metaspace_prepends(part);
    return get_text(part, "replacement", &decoding->space);
  } else if (has_type(part, "Replace") && of_spaces && !decoding->space.size) {
    return get_text(conch_value_member(part, "pattern"), "String", &decoding->space);
  } else if (has_type(part, "ByteFallback") && !self->fused) {
    decoding->byte_tokens = true;
  } else if (has_type(part, "Fuse")) {
    self->fused = true;
  } else if (has_type(part, "Strip") && of_spaces && self->fused &&
             is_integer(conch_value_member(part, "start"), 1) &&
             is_integer(conch_value_member(part, "stop"), 0)) {
    tokenizer->drops_first_space = true;
  } else {
    return refuse(part, ", as it is used here,");
  }
  return CONCH_OK;
}

// A stage is null, one part, or a Sequence that lists stages under `list_key`.
static conch_status read_stage(stage_reader *self, conch_value stage, const char *list_key,
                               read_part *read) {
  if (conch_value_is_nothing(stage)) return CONCH_OK;
  if (!has_type(stage, "Sequence")) return read(self, stage);
  conch_value parts = conch_value_member(stage, list_key);
  if (parts.kind != CONCH_VALUE_LIST) return conch_invalid("'%s' should be an array", list_key);
  for (size_t i = 0; i < parts.count; i++) {
    CONCH_TRY(read_stage(self, parts.items[i], list_key, read));
  }
  return CONCH_OK;
}

conch_status conch_tokenizer_read_stages(conch_tokenizer *tokenizer, conch_value root) {
  static const struct {
    const char *key, *list_key;
    read_part *read;
  } stages[] = {{"normalizer", "normalizers", read_normalizer},
                {"pre_tokenizer", "pretokenizers", read_pre_tokenizer},
                {"post_processor", "processors", read_post_processor},
                {"decoder", "decoders", read_decoder}};
  stage_reader self = {.tokenizer = tokenizer};
  for (size_t i = 0; i < CONCH_COUNT_OF(stages); i++) {
    conch_value stage = conch_value_member(root, stages[i].key);
    CONCH_TRY(conch_status_wrap(read_stage(&self, stage, stages[i].list_key, stages[i].read), "%s",
                                stages[i].key));
    if (i == 0) CONCH_TRY(conch_tokenizer_end_normalizers(tokenizer));
  }
  if (!conch_value_is_nothing(conch_value_member(root, "decoder"))) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "a tokenizer without a decoder is not supported");
}
