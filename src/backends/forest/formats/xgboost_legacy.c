// XGBoost's binary format, which 3.1 dropped. It is little-endian, and a string or a list starts
// with a 64-bit count.
//
//   ["binf"] header:136  objective  booster  forest header:160  trees...  outputs:4 each
//   [DART's weights]  [attributes]  ...
//
//   tree:  header:148  nodes:20 each  statistics:16 each  [a list of floats, never used]
#include <inttypes.h>
#include <string.h>

#include "backends/forest/formats/formats.h"
#include "backends/forest/formats/xgboost.h"

enum { HEADER_SIZE = 136, FOREST_HEADER_SIZE = 160, TREE_HEADER_SIZE = 148 };
enum { NODE_SIZE = 20, STATISTICS_SIZE = 16 };

// The places of the 32-bit fields in each of those records.
enum { BASE_SCORE, FEATURES, CLASSES, HAS_ATTRIBUTES, HAS_METRICS, MAJOR, MINOR, TARGETS };
enum { TREE_COUNT, PARALLEL_TREES };
enum { ROOT_COUNT, NODE_COUNT, LEAF_VECTOR_SIZE = 5 };
enum { PARENT, LEFT, RIGHT, FEATURE, CONDITION };
enum { GAIN, HESSIAN };

static uint32_t unsigned_at(const char *record, size_t field) {
  const uint8_t *bytes = (const uint8_t *)record + 4 * field;
  return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static int32_t signed_at(const char *record, size_t field) {
  return (int32_t)unsigned_at(record, field);
}

static float float_at(const char *record, size_t field) {
  uint32_t bits = unsigned_at(record, field);
  float value;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

// These take from the front of `rest`, and return false if it is too short.
static bool take(conch_text *rest, uint64_t count, size_t size, const char **out_records) {
  if (count > rest->size / size) return false;
  *out_records = rest->data;
  rest->data += count * size;
  rest->size -= count * size;
  return true;
}

static bool take_count(conch_text *rest, uint64_t *out_count) {
  const char *bytes;
  if (!take(rest, 1, 8, &bytes)) return false;
  *out_count = unsigned_at(bytes, 0) | (uint64_t)unsigned_at(bytes, 1) << 32;
  return true;
}

static bool take_list(conch_text *rest, size_t item_size, conch_text *out_items) {
  uint64_t count;
  if (!take_count(rest, &count) || !take(rest, count, item_size, &out_items->data)) return false;
  out_items->size = count * item_size;
  return true;
}

static conch_status cut_short(const char *place) {
  return conch_invalid("the file is cut short in %s", place);
}

static bool take_start(conch_text *rest, const char **out_header, conch_text *out_objective,
                       conch_text *out_booster) {
  if (conch_text_starts_with(*rest, "binf")) take(rest, 1, 4, out_header);
  return take(rest, 1, HEADER_SIZE, out_header) && take_list(rest, 1, out_objective) &&
         take_list(rest, 1, out_booster);
}

bool conch_xgboost_is_legacy(conch_text head) {
  const char *header;
  conch_text objective, booster;
  if (conch_text_starts_with(head, "binf")) return true;
  return take_start(&head, &header, &objective, &booster) &&
         (conch_text_starts_with(booster, "gb") || conch_text_is(booster, "dart"));
}

typedef struct tree_records {
  const char *nodes, *statistics;
} tree_records;

static conch_status describe_node(void *context, size_t id, conch_forest_node *out_node,
                                  int64_t out_children[2]) {
  const tree_records *records = context;
  const char *node = records->nodes + id * NODE_SIZE;
  out_node->cover = float_at(records->statistics + id * STATISTICS_SIZE, HESSIAN);
  if (signed_at(node, LEFT) == -1) {
    out_node->value = float_at(node, CONDITION);
    return CONCH_OK;
  }
  out_node->kind = CONCH_NODE_NUMERICAL;
  out_node->threshold = conch_xgboost_threshold(float_at(node, CONDITION));
  out_node->feature = unsigned_at(node, FEATURE) & INT32_MAX;
  out_node->missing_right = !(unsigned_at(node, FEATURE) >> 31);
  out_children[0] = signed_at(node, LEFT);
  out_children[1] = signed_at(node, RIGHT);
  return CONCH_OK;
}

static conch_status read_tree(conch_text *rest, const conch_xgboost_model *model,
                              conch_forest_builder *builder) {
  const char *header;
  if (!take(rest, 1, TREE_HEADER_SIZE, &header)) return cut_short("its header");
  if (signed_at(header, ROOT_COUNT) > 1) return conch_invalid("it has several roots");
  uint32_t count = unsigned_at(header, NODE_COUNT);
  tree_records records;
  if (!take(rest, count, NODE_SIZE, &records.nodes) ||
      !take(rest, count, STATISTICS_SIZE, &records.statistics)) {
    return conch_invalid("the file is cut short in its %" PRIu32 " nodes", count);
  }
  conch_text unused;
  if (model->major_version < 2 && unsigned_at(header, LEAF_VECTOR_SIZE) &&
      !take_list(rest, 4, &unused)) {
    return cut_short("its leaf vectors");
  }
  conch_tree_source source = {.node_count = count, .describe = describe_node, .context = &records};
  return conch_forest_add_tree(builder, &source);
}

static conch_status read_trees(conch_text *rest, conch_xgboost_model *model,
                               conch_forest_builder *builder) {
  const char *header, *outputs;
  if (!take(rest, 1, FOREST_HEADER_SIZE, &header)) return cut_short("the booster's header");
  model->parallel_trees = signed_at(header, PARALLEL_TREES);
  uint32_t count = unsigned_at(header, TREE_COUNT);
  for (uint32_t i = 0; i < count; i++) {
    conch_status status = read_tree(rest, model, builder);
    if (status) return conch_status_wrap(status, "tree %" PRIu32, i);
  }
  if (!take(rest, count, 4, &outputs)) return cut_short("tree_info");
  for (uint32_t i = 0; i < count; i++) {
    if (!conch_numbers_append(&model->tree_outputs, signed_at(outputs, i))) {
      return conch_out_of_memory();
    }
  }
  return CONCH_OK;
}

static conch_status read_weights(conch_text *rest, conch_xgboost_model *model) {
  conch_text weights;
  if (!take_list(rest, 4, &weights)) return cut_short("weight_drop");
  for (size_t i = 0; i < weights.size / 4; i++) {
    if (!conch_numbers_append(&model->tree_weights, float_at(weights.data, i))) {
      return conch_out_of_memory();
    }
  }
  return conch_numbers_expect(&model->tree_weights, "weight_drop", model->tree_outputs.count);
}

static conch_status read_attributes(conch_text *rest, conch_xgboost_model *model) {
  uint64_t count;
  if (!take_count(rest, &count)) return cut_short("the attributes");
  for (uint64_t i = 0; i < count; i++) {
    conch_text key, value;
    if (!take_list(rest, 1, &key) || !take_list(rest, 1, &value)) {
      return cut_short("the attributes");
    }
    if (conch_text_is(key, "best_iteration")) model->best_iteration = value;
  }
  return CONCH_OK;
}

static conch_status read_model(conch_text rest, conch_xgboost_model *model,
                               conch_forest_builder *builder) {
  const char *header;
  conch_text booster;
  if (!take_start(&rest, &header, &model->objective, &booster)) return cut_short("the header");
  CONCH_TRY(conch_xgboost_check_booster(booster));
  model->features = unsigned_at(header, FEATURES);
  model->classes = unsigned_at(header, CLASSES);
  model->targets = unsigned_at(header, TARGETS);
  model->major_version = unsigned_at(header, MAJOR);
  model->minor_version = unsigned_at(header, MINOR);
  model->base_scores_are_margins = model->major_version == 0;
  if (!conch_numbers_append(&model->base_scores, float_at(header, BASE_SCORE))) {
    return conch_out_of_memory();
  }
  CONCH_TRY(read_trees(&rest, model, builder));
  if (conch_text_is(booster, "dart") && model->tree_outputs.count) {
    CONCH_TRY(read_weights(&rest, model));
  }
  if (unsigned_at(header, HAS_ATTRIBUTES)) CONCH_TRY(read_attributes(&rest, model));
  return conch_xgboost_complete(model, builder);
}

conch_status conch_xgboost_read_legacy(conch_text content, conch_forest_builder *builder) {
  conch_xgboost_model model = {0};
  conch_status status = read_model(content, &model, builder);
  conch_xgboost_model_clear(&model);
  return status;
}
