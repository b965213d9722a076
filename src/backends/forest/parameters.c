#include "backends/forest/parameters.h"

#include <math.h>

#include "codec/number.h"
#include "model/output_choice.h"

static const char *const model_types[] = {"xgboost",  "xgboost_json",        "xgboost_ubj",
                                          "lightgbm", "treelite_checkpoint", NULL};
const char *const conch_forest_file_names[] = {"xgboost.model", "xgboost.json",  "xgboost.ubj",
                                               "model.txt",     "checkpoint.tl", NULL};
static const char *const layouts[] = {"depth_first", "breadth_first", "layered",
                                      "layered_children_together", NULL};
static const char *const removed_keys[] = {"algo", "storage_type", "threads_per_tree",
                                           "blocks_per_sm", NULL};

typedef struct parser {
  const conch_model_config *config;
  const conch_logger *logger;
  conch_text key, value;
  conch_forest_parameters *parameters;
  conch_choice is_classifier, output_class, predict_proba, raw_score;
} parser;

// The index of the NULL if it is none of them.
static size_t find(const char *const *words, conch_text word) {
  size_t i = 0;
  while (words[i] && !conch_text_is(word, words[i])) i++;
  return i;
}

static conch_status refuse(const parser *in, const char *expected) {
  return conch_invalid("the parameter '%.*s' is '%.*s', and must be %s", CONCH_SHOW(in->key),
                       CONCH_SHOW(in->value), expected);
}

static conch_status parse_choice(const parser *in, conch_choice *out_choice) {
  *out_choice = conch_text_is(in->value, "true") ? CONCH_YES : CONCH_NO;
  if (*out_choice == CONCH_YES || conch_text_is(in->value, "false")) return CONCH_OK;
  return refuse(in, "true or false");
}

static conch_status parse_model_type(const parser *in) {
  in->parameters->file_name = conch_forest_file_names[find(model_types, in->value)];
  if (in->parameters->file_name) return CONCH_OK;
  return refuse(in, "xgboost, xgboost_json, xgboost_ubj, lightgbm or treelite_checkpoint");
}

static conch_status parse_threshold(const parser *in) {
  double *threshold = &in->parameters->threshold;
  if (conch_parse_double(conch_text_trim(in->value), threshold) && !isnan(*threshold)) {
    return CONCH_OK;
  }
  return refuse(in, "a number");
}

static conch_status parse_threads(const parser *in) {
  int64_t count;
  if (!conch_parse_int64(conch_text_trim(in->value), &count)) return refuse(in, "an integer");
  in->parameters->threads = (size_t)CONCH_MAX(count, 0);
  return CONCH_OK;
}

static conch_status parse_max_rounds(const parser *in) {
  uint64_t count;
  if (conch_text_is(in->value, "best")) {
    in->parameters->best_rounds = true;
  } else if (conch_parse_uint64(conch_text_trim(in->value), &count) && count > 0) {
    in->parameters->max_rounds = (uint32_t)CONCH_MIN(count, UINT32_MAX);
  } else {
    return refuse(in, "a positive integer or 'best'");
  }
  return CONCH_OK;
}

static conch_status parse_transfer_threshold(const parser *in) {
  in->parameters->has_transfer_threshold = true;
  if (conch_parse_uint64(conch_text_trim(in->value), &in->parameters->transfer_threshold)) {
    return CONCH_OK;
  }
  return refuse(in, "a count");
}

// FIL's tuning is checked, so that a config that conch takes suits FIL too, and then left unused.
static conch_status parse_unused(const parser *in) {
  const char *reason = "has no effect: conch picks its own method";
  conch_choice choice;
  uint64_t count;
  if (conch_text_is(in->key, "use_experimental_optimizations")) {
    CONCH_TRY(parse_choice(in, &choice));
  } else if (conch_text_is(in->key, "chunk_size")) {
    if (!conch_parse_uint64(conch_text_trim(in->value), &count)) return refuse(in, "a count");
  } else if (conch_text_is(in->key, "layout")) {
    if (!layouts[find(layouts, in->value)]) {
      return refuse(in, "depth_first, breadth_first, layered or layered_children_together");
    }
  } else if (!removed_keys[find(removed_keys, in->key)]) {
    reason = "is unknown, and ignored";
  }
  CONCH_FOREST_WARN(in->logger, in->config, "the parameter '%.*s' %s", CONCH_SHOW(in->key), reason);
  return CONCH_OK;
}

static conch_status parse(parser *in) {
  if (conch_text_is(in->key, CONCH_DEFAULT_OUTPUTS)) return CONCH_OK;  // the engine's
  if (conch_text_is(in->key, "model_type")) return parse_model_type(in);
  if (conch_text_is(in->key, "is_classifier")) return parse_choice(in, &in->is_classifier);
  if (conch_text_is(in->key, "output_class")) return parse_choice(in, &in->output_class);
  if (conch_text_is(in->key, "predict_proba")) return parse_choice(in, &in->predict_proba);
  if (conch_text_is(in->key, "raw_score")) return parse_choice(in, &in->raw_score);
  if (conch_text_is(in->key, "threshold")) return parse_threshold(in);
  if (conch_text_is(in->key, "cpu_nthread")) return parse_threads(in);
  if (conch_text_is(in->key, "transfer_threshold")) return parse_transfer_threshold(in);
  if (conch_text_is(in->key, "max_rounds")) return parse_max_rounds(in);
  if (conch_text_is(in->key, "xgboost_allow_unknown_field")) {
    return parse_choice(in, &in->parameters->allow_unknown_field);
  }
  return parse_unused(in);
}

conch_status conch_forest_parse_parameters(const conch_model_config *config,
                                           const conch_logger *logger,
                                           conch_forest_parameters *out_parameters) {
  *out_parameters = (conch_forest_parameters){.threshold = 0.5};
  parser in = {.config = config, .logger = logger, .parameters = out_parameters};
  for (size_t i = 0; i < config->parameters_count; i++) {
    in.key = config->parameters[i].key;
    in.value = config->parameters[i].value->string_value;
    CONCH_TRY(parse(&in));
  }
  if (in.output_class && in.is_classifier && in.output_class != in.is_classifier) {
    CONCH_FOREST_WARN(logger, config, "the parameter '%s' is overridden by its old name, '%s'",
                      "is_classifier", "output_class");
  }
  conch_choice is_classifier = in.output_class ? in.output_class : in.is_classifier;
  // Only a classifier has probabilities to ask for.
  out_parameters->is_classifier = (is_classifier ? is_classifier : in.predict_proba) == CONCH_YES;
  out_parameters->predict_proba = in.predict_proba == CONCH_YES;
  out_parameters->raw_score = in.raw_score == CONCH_YES;
  return CONCH_OK;
}
