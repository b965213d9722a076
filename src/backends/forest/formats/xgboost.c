#include "backends/forest/formats/xgboost.h"

#include <math.h>

#include "codec/number.h"

// XGBoost keeps base scores this far from where their margins would be infinite.
#define EPSILON 1e-6f

static const struct {
  const char *name;
  conch_forest_link link;
} objectives[] = {
    {"binary:hinge", CONCH_LINK_STEP},
    {"binary:logistic", CONCH_LINK_SIGMOID},
    {"binary:logitraw", CONCH_LINK_IDENTITY},
    {"count:poisson", CONCH_LINK_EXP},
    {"multi:softmax", CONCH_LINK_SOFTMAX},
    {"multi:softprob", CONCH_LINK_SOFTMAX},
    {"rank:map", CONCH_LINK_IDENTITY},
    {"rank:ndcg", CONCH_LINK_IDENTITY},
    {"rank:pairwise", CONCH_LINK_IDENTITY},
    {"reg:absoluteerror", CONCH_LINK_IDENTITY},
    {"reg:expectileerror", CONCH_LINK_EXPECTILES},
    {"reg:gamma", CONCH_LINK_EXP},
    {"reg:linear", CONCH_LINK_IDENTITY},
    {"reg:logistic", CONCH_LINK_SIGMOID},
    {"reg:pseudohubererror", CONCH_LINK_IDENTITY},
    {"reg:quantileerror", CONCH_LINK_SORT},
    {"reg:squarederror", CONCH_LINK_IDENTITY},
    {"reg:squaredlogerror", CONCH_LINK_IDENTITY},
    {"reg:tweedie", CONCH_LINK_EXP},
    {"survival:aft", CONCH_LINK_EXP},
    {"survival:cox", CONCH_LINK_EXP},
};

void conch_xgboost_model_clear(conch_xgboost_model *model) {
  conch_free(model->base_scores.items);
  conch_free(model->tree_outputs.items);
  conch_free(model->round_starts.items);
  conch_free(model->tree_weights.items);
  *model = (conch_xgboost_model){0};
}

conch_status conch_xgboost_check_booster(conch_text name) {
  if (conch_text_is(name, "gbtree") || conch_text_is(name, "dart")) return CONCH_OK;
  if (conch_text_is(name, "gblinear")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "is a linear XGBoost model (gblinear), not a forest; train with the booster "
                      "gbtree or dart");
  }
  return conch_fail(CONCH_UNSUPPORTED, "has the unknown booster '%.*s'", CONCH_SHOW(name));
}

double conch_xgboost_threshold(float condition) {
  return isnan(condition) ? -INFINITY : condition;
}

static conch_status set_link(const conch_xgboost_model *model, conch_forest *forest) {
  size_t i = 0;
  while (i < CONCH_COUNT_OF(objectives) && !conch_text_is(model->objective, objectives[i].name))
    i++;
  if (i == CONCH_COUNT_OF(objectives)) {
    return conch_fail(CONCH_UNSUPPORTED, "has the unknown objective '%.*s'",
                      CONCH_SHOW(model->objective));
  }
  forest->link = objectives[i].link;
  forest->predicts_class = conch_text_is(model->objective, "multi:softmax");
  forest->outputs_are_classes = model->classes > 1;
  bool sorts_quantiles =
      model->major_version > 3 || (model->major_version == 3 && model->minor_version >= 4);
  if (forest->link == CONCH_LINK_SORT && !sorts_quantiles) forest->link = CONCH_LINK_IDENTITY;
  return CONCH_OK;
}

// The inverse of the link, with libm's float32 functions as in XGBoost, for the same bits.
static float base_margin(conch_forest_link link, const conch_numbers *scores, size_t output) {
  size_t i = CONCH_MIN(output, scores->count - 1);
  float score = (float)scores->items[i];
  if (link == CONCH_LINK_SIGMOID) return -logf(1 / fminf(fmaxf(score, EPSILON), 1 - EPSILON) - 1);
  if (link == CONCH_LINK_EXP) return logf(score);
  if (link == CONCH_LINK_EXPECTILES && output > 0) {
    float gap = fmaxf(score - (float)scores->items[i ? i - 1 : 0] - EPSILON, EPSILON);
    return gap + logf(-expm1f(-gap));
  }
  return score;
}

static conch_status set_base_margins(const conch_xgboost_model *model, conch_forest *forest) {
  if (model->base_scores.count != 1) {
    CONCH_TRY(conch_numbers_expect(&model->base_scores, "base_score", forest->output_count));
  }
  conch_forest_link link = model->base_scores_are_margins ? CONCH_LINK_IDENTITY : forest->link;
  for (uint32_t k = 0; k < forest->output_count; k++) {
    forest->base_margins[k] = base_margin(link, &model->base_scores, k);
  }
  return CONCH_OK;
}

static conch_status set_listed_rounds(const conch_numbers *starts, conch_forest *forest) {
  bool valid =
      starts->items[0] == 0 && starts->items[starts->count - 1] == (double)forest->tree_count;
  for (size_t i = 1; i < starts->count; i++) valid &= starts->items[i - 1] <= starts->items[i];
  if (!valid) {
    return conch_invalid("iteration_indptr does not rise from 0 to the number of trees, %zu",
                         forest->tree_count);
  }
  for (size_t i = 0, round = 0; i < forest->tree_count; i++) {
    while (starts->items[round + 1] <= (double)i) round++;
    forest->trees[i].round = (uint32_t)round;
  }
  return CONCH_OK;
}

// Files before XGBoost 2.0 do not list rounds, and those before 1.6 do not count parallel trees
// either. With several outputs, the first run of trees for one output tells.
static void set_equal_rounds(const conch_xgboost_model *model, conch_forest *forest) {
  size_t parallel = 1;
  if (model->parallel_trees > 1) {
    parallel = (size_t)model->parallel_trees;
  } else if (forest->output_count > 1) {
    while (parallel < forest->tree_count && forest->trees[parallel].output == 0) parallel++;
  }
  for (size_t i = 0; i < forest->tree_count; i++) {
    forest->trees[i].round = (uint32_t)(i / parallel / forest->output_count);
  }
}

static void scale_leaves(conch_forest *forest, const conch_forest_tree *tree, float weight) {
  for (uint32_t i = 0; i < tree->node_count; i++) {
    conch_forest_node *node = &forest->nodes[tree->first_node + i];
    if (node->kind != CONCH_NODE_LEAF) continue;
    bool is_vector = tree->leaf_kind == CONCH_LEAF_VECTOR;
    double *values = is_vector ? forest->leaf_values + node->values.first : &node->value;
    for (uint32_t k = 0; k < (is_vector ? node->values.count : 1); k++) {
      values[k] = (float)values[k] * weight;
    }
  }
}

static conch_status complete_trees(const conch_xgboost_model *model, conch_forest *forest) {
  const conch_numbers *weights = &model->tree_weights;
  CONCH_TRY(conch_numbers_expect(&model->tree_outputs, "tree_info", forest->tree_count));
  if (weights->count) CONCH_TRY(conch_numbers_expect(weights, "weight_drop", forest->tree_count));
  for (size_t i = 0; i < forest->tree_count; i++) {
    conch_forest_tree *tree = &forest->trees[i];
    if (tree->leaf_kind == CONCH_LEAF_SCALAR) {
      tree->output = (uint32_t)(int64_t)model->tree_outputs.items[i];
    }
    if (weights->count) scale_leaves(forest, tree, (float)weights->items[i]);
  }
  if (model->round_starts.count) return set_listed_rounds(&model->round_starts, forest);
  set_equal_rounds(model, forest);
  return CONCH_OK;
}

conch_status conch_xgboost_complete(const conch_xgboost_model *model,
                                    conch_forest_builder *builder) {
  conch_forest *forest = builder->forest;
  forest->rounds_inputs = forest->sums_in_float32 = true;
  int64_t outputs = CONCH_MAX(model->classes, model->targets);
  CONCH_TRY(conch_forest_set_shape(builder, model->features, outputs ? outputs : 1));
  CONCH_TRY(set_link(model, forest));
  CONCH_TRY(set_base_margins(model, forest));
  int64_t best;
  if (conch_parse_int64(model->best_iteration, &best) && best >= 0 && best < INT32_MAX) {
    forest->best_round_count = (uint32_t)best + 1;
  }
  return complete_trees(model, forest);
}
