#include "backends/forest/samples.h"

#include "codec/json_reader.h"
#include "codec/number.h"
#include "support/test.h"

const char sample_xgboost_json[] =
    "{\"learner\":{\"attributes\":{\"best_iteration\":\"0\"},\"feature_names\":[\"a\",\"b\"],"
    "\"gradient_booster\":{\"model\":{\"iteration_indptr\":[0,1,2],\"tree_info\":[1,0],\"trees\":["
    "{\"categories\":[3,1,3],\"categories_nodes\":[0],\"categories_segments\":[0],"
    "\"categories_sizes\":[3],\"default_left\":[false,true,false,false,false,false],"
    "\"left_children\":[1,4,-1,-1,-1,-1],\"right_children\":[2,5,-1,-1,-1,-1],"
    "\"split_conditions\":[NaN,0.5,8.0,0.0,2.0,4.0],\"split_indices\":[0,1,0,2147483647,0,0],"
    "\"split_type\":[1,0,0,0,0,0],\"sum_hessian\":[9.0,5.0,4.0,0.0,3.0,2.0],"
    "\"tree_param\":{\"size_leaf_vector\":\"1\"}},"
    "{\"base_weights\":[0.0,0.0,10.0,20.0,30.0,40.0],\"default_left\":[1,0,0],"
    "\"left_children\":[1,-1,-1],\"right_children\":[2,-1,-1],\"split_conditions\":[-1.0,0.0,0.0],"
    "\"split_indices\":[1,0,0],\"tree_param\":{\"size_leaf_vector\":\"2\"}}],"
    "\"weight_drop\":[0.5,2.0]},\"name\":\"gbtree\"},"
    "\"learner_model_param\":{\"base_score\":\"[1E2,2E2]\",\"num_class\":\"0\","
    "\"num_feature\":\"2\",\"num_target\":\"2\"},\"objective\":{\"name\":\"reg:squarederror\"}},"
    "\"version\":[3,4,0]}";

const char sample_lightgbm[] =
    "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nmax_feature_idx=1\n"
    "objective=binary sigmoid:2\nfeature_names=a b\n\n"
    "Tree=0\nnum_leaves=3\nnum_cat=1\nsplit_feature=0 1\nthreshold=0 0.5\ndecision_type=1 4\n"
    "left_child=-1 -2\nright_child=1 -3\nleaf_value=1 2 4\nleaf_count=4 3 2\ninternal_count=9 5\n"
    "cat_boundaries=0 2\ncat_threshold=1 2\n\n"
    "Tree=1\nnum_leaves=2\nnum_cat=0\nsplit_feature=1\nthreshold=inf\ndecision_type=8\n"
    "left_child=-1\nright_child=-2\nleaf_value=10 20\nis_linear=1\nleaf_const=30 40\n"
    "num_features=1 0\nleaf_features=0  \nleaf_coeff=100  \n\n"
    "Tree=2\nnum_leaves=1\nnum_cat=0\nsplit_feature=\nthreshold=\nleaf_value=0.5\n\n"
    "end of trees";

static void put_marked(conch_bytes *out, char mark, uint64_t value, int size) {
  conch_bytes_append_char(out, mark);
  while (size--) conch_bytes_append_char(out, (char)(value >> 8 * size));
}

static void put_text(conch_bytes *out, conch_text text) {
  put_marked(out, 'L', text.size, 8);
  conch_bytes_append_text(out, text);
}

static void convert_number(conch_text text, conch_bytes *out) {
  int64_t integer;
  if (conch_parse_int64(text, &integer)) {
    bool small = integer >= INT8_MIN && integer <= INT8_MAX;
    put_marked(out, small ? 'i' : 'l', (uint64_t)integer, small ? 1 : 4);
    return;
  }
  double real;
  uint64_t bits;
  require(conch_parse_double(text, &real));
  memcpy(&bits, &real, sizeof(bits));
  put_marked(out, 'D', bits, 8);
}

// Unlike XGBoost, this closes its arrays with a mark, and writes float64.
static void convert(conch_json_reader *json, conch_bytes *out) {
  conch_text text;
  conch_json_kind kind = conch_json_peek(json);
  if (kind == CONCH_JSON_OBJECT && conch_json_enter_object(json)) {
    conch_bytes_append_char(out, '{');
    while (conch_json_next_member(json, &text)) put_text(out, text), convert(json, out);
    conch_bytes_append_char(out, '}');
  } else if (kind == CONCH_JSON_ARRAY && conch_json_enter_array(json)) {
    conch_bytes_append_char(out, '[');
    while (conch_json_next_item(json)) convert(json, out);
    conch_bytes_append_char(out, ']');
  } else if (kind == CONCH_JSON_STRING && conch_json_read_string(json, &text)) {
    conch_bytes_append_char(out, 'S');
    put_text(out, text);
  } else {
    require(conch_json_read_raw(json, &text));
    if (kind == CONCH_JSON_NUMBER) convert_number(text, out);
    if (kind == CONCH_JSON_BOOL) conch_bytes_append_char(out, text.data[0] == 't' ? 'T' : 'F');
  }
}

conch_bytes sample_ubjson_of(const char *json) {
  conch_bytes out = {0};
  conch_json_reader reader = conch_json_read(conch_text_of(json), NULL);
  convert(&reader, &out);
  assert_ok(conch_json_finish(&reader));
  return out;
}

static void put_string(conch_bytes *out, const char *string) {
  uint64_t size = strlen(string);
  conch_bytes_append(out, &size, sizeof(size));
  conch_bytes_append_string(out, string);
}

conch_bytes sample_xgboost_legacy(const char *booster) {
  // The base score's first byte is '{'.
  enum { BASE_SCORE = 0x3f00007b, HALF = 0x3f000000, THREE = 0x40400000 };
  static const uint32_t header[34] = {BASE_SCORE, 2, 0, 1, 0, 1, 7}, forest[40] = {1, 1};
  static const uint32_t tree[37] = {1, 3}, statistics[12] = {0};
  static const uint32_t nodes[3][5] = {
      {~0u, 1, 2, 0x80000001, HALF}, {0, ~0u, ~0u, 0, 0xbf800000}, {0, ~0u, ~0u, 0, THREE}};
  static const uint32_t output_weights_attribute_count[] = {0, 1, 0, HALF, 1, 0};
  conch_bytes out = {0};
  conch_bytes_append(&out, header, sizeof(header));
  put_string(&out, "reg:linear");
  put_string(&out, booster);
  conch_bytes_append(&out, forest, sizeof(forest));
  conch_bytes_append(&out, tree, sizeof(tree));
  conch_bytes_append(&out, nodes, sizeof(nodes));
  conch_bytes_append(&out, statistics, sizeof(statistics));
  conch_bytes_append(&out, output_weights_attribute_count, sizeof(output_weights_attribute_count));
  put_string(&out, "best_iteration");
  put_string(&out, "0");
  return out;
}

conch_bytes sample_edited(conch_text sample, const char *old, const char *replacement) {
  const char *found = memmem(sample.data, sample.size, old, strlen(old));
  require(found);
  const char *after = found + strlen(old);
  conch_bytes out = {0};
  conch_bytes_append(&out, sample.data, (size_t)(found - sample.data));
  conch_bytes_append_string(&out, replacement);
  conch_bytes_append(&out, after, (size_t)(sample.data + sample.size - after));
  return out;
}
