// LightGBM's text format: lines of `key=value`.
//
//   tree
//   version=v4          the header
//   Tree=0
//   num_leaves=31       a tree, and so on
//   end of trees        then importances and parameters, which do not bear on predictions
#include <math.h>
#include <stdio.h>

#include "backends/forest/formats/formats.h"
#include "backends/forest/formats/lightgbm_tree.h"
#include "codec/number.h"

static const struct {
  const char *name;
  conch_forest_link link;
} objectives[] = {
    {"binary", CONCH_LINK_SIGMOID},
    {"cross_entropy", CONCH_LINK_SIGMOID},
    {"cross_entropy_lambda", CONCH_LINK_SOFTPLUS},
    {"custom", CONCH_LINK_IDENTITY},
    {"fair", CONCH_LINK_IDENTITY},
    {"gamma", CONCH_LINK_EXP},
    {"huber", CONCH_LINK_IDENTITY},
    {"lambdarank", CONCH_LINK_IDENTITY},
    {"mape", CONCH_LINK_IDENTITY},
    {"multiclass", CONCH_LINK_SOFTMAX},
    {"multiclassova", CONCH_LINK_SIGMOID},
    {"poisson", CONCH_LINK_EXP},
    {"quantile", CONCH_LINK_IDENTITY},
    {"rank_xendcg", CONCH_LINK_IDENTITY},
    {"regression", CONCH_LINK_IDENTITY},
    {"regression_l1", CONCH_LINK_IDENTITY},
    {"tweedie", CONCH_LINK_EXP},
    {"xentlambda", CONCH_LINK_SOFTPLUS},
    {"xentropy", CONCH_LINK_SIGMOID},
};

typedef struct reader {
  conch_text rest;
  conch_text whole_line, key, value;  // of the current line
  size_t line;
  char line_end;
  conch_forest_builder *builder;
  conch_lightgbm_tree tree;
  conch_arena arena;
} reader;

typedef struct header {
  conch_text version, classes, trees_per_round, last_feature, objective, names;
} header;

static bool next_line(reader *in) {
  if (!in->rest.size) return false;
  in->line++;
  in->value = in->whole_line = conch_text_trim(conch_text_cut(&in->rest, in->line_end));
  in->key = conch_text_trim(conch_text_cut(&in->value, '='));
  return true;
}

// Files before LightGBM 2.2 go straight on to the importances.
static bool at_end_of_trees(const reader *in) {
  return conch_text_is(in->key, "end of trees") || conch_text_is(in->key, "feature importances:");
}

static bool at_end_of_block(const reader *in) {
  return conch_text_is(in->key, "Tree") || at_end_of_trees(in);
}

static conch_status cut_short(void) {
  return conch_invalid("the file is cut short: it has no line 'end of trees'");
}

static conch_status parse_count(const char *key, conch_text text, int64_t *out_count) {
  if (conch_parse_int64(conch_text_trim(text), out_count) && conch_fits_32_bits(*out_count)) {
    return CONCH_OK;
  }
  if (!text.data) return conch_invalid("the header has no %s", key);
  return conch_invalid("%s is '%.*s', not a count", key, CONCH_SHOW(text));
}

static conch_status set_shape(const header *head, conch_forest_builder *builder) {
  int64_t last_feature, outputs;
  CONCH_TRY(parse_count("max_feature_idx", head->last_feature, &last_feature));
  if (head->trees_per_round.data) {
    CONCH_TRY(parse_count("num_tree_per_iteration", head->trees_per_round, &outputs));
  } else {
    CONCH_TRY(parse_count("num_class", head->classes, &outputs));
  }
  builder->forest->outputs_are_classes = outputs > 1;
  return conch_forest_set_shape(builder, last_feature + 1, outputs);
}

// As in "binary sigmoid:1" or "regression sqrt".
static conch_status set_link(conch_text objective, conch_forest *forest) {
  conch_text name;
  if (!conch_lightgbm_next_word(&objective, &name)) return CONCH_OK;
  size_t i = 0;
  while (i < CONCH_COUNT_OF(objectives) && !conch_text_is(name, objectives[i].name)) i++;
  if (i == CONCH_COUNT_OF(objectives)) {
    return conch_fail(CONCH_UNSUPPORTED, "has the unknown objective '%.*s'", CONCH_SHOW(name));
  }
  forest->link = objectives[i].link;
  for (conch_text value; conch_lightgbm_next_word(&objective, &value);) {
    conch_text option = conch_text_cut(&value, ':');
    if (conch_text_is(option, "sqrt") && forest->link == CONCH_LINK_IDENTITY) {
      forest->link = CONCH_LINK_SIGNED_SQUARE;
    } else if (conch_text_is(option, "sigmoid") && forest->link == CONCH_LINK_SIGMOID &&
               !(conch_parse_double(value, &forest->link_scale) && forest->link_scale > 0)) {
      return conch_invalid("the objective's sigmoid is '%.*s', not a positive number",
                           CONCH_SHOW(value));
    }
  }
  return CONCH_OK;
}

// LightGBM calls unnamed features Column_0, Column_1 and so on. Those are no names to match by.
static conch_status set_names(reader *in, conch_text line) {
  conch_text *names = NULL;
  size_t count = 0;
  bool all_made_up = true;
  for (conch_text name; conch_lightgbm_next_word(&line, &name); count++) {
    names = conch_arena_extend(&in->arena, names, count, sizeof(*names));
    if (!names) return conch_out_of_memory();
    names[count] = name;
    char made_up[32];
    snprintf(made_up, sizeof(made_up), "Column_%zu", count);
    all_made_up &= conch_text_is(name, made_up);
  }
  if (all_made_up && count == in->builder->forest->feature_count) return CONCH_OK;
  return conch_forest_set_names(in->builder, names, count);
}

static conch_status read_header(reader *in) {
  conch_forest *forest = in->builder->forest;
  header head = {0};
  do {
    if (!next_line(in)) return cut_short();
    if (conch_text_is(in->key, "version")) head.version = conch_text_trim(in->value);
    if (conch_text_is(in->key, "num_class")) head.classes = in->value;
    if (conch_text_is(in->key, "num_tree_per_iteration")) head.trees_per_round = in->value;
    if (conch_text_is(in->key, "max_feature_idx")) head.last_feature = in->value;
    if (conch_text_is(in->key, "objective")) head.objective = in->value;
    if (conch_text_is(in->key, "feature_names")) head.names = in->value;
    if (conch_text_is(in->key, "average_output")) forest->averages_rounds = true;
  } while (!at_end_of_block(in));
  if (!conch_text_is(head.version, "v2") && !conch_text_is(head.version, "v3") &&
      !conch_text_is(head.version, "v4")) {
    return conch_fail(CONCH_UNSUPPORTED, "has the version '%.*s', and conch reads v2 to v4",
                      CONCH_SHOW(head.version));
  }
  CONCH_TRY(set_shape(&head, in->builder));
  CONCH_TRY(set_link(head.objective, forest));
  return set_names(in, head.names);
}

static conch_status read_tree(reader *in) {
  while (next_line(in)) {
    if (at_end_of_block(in)) return conch_lightgbm_add_tree(&in->tree, in->builder);
    if (!in->rest.size) break;  // the last line may end within a number
    conch_status status = conch_lightgbm_tree_set(&in->tree, in->key, in->value);
    if (status) return conch_status_wrap(status, "line %zu", in->line);
  }
  return cut_short();
}

static conch_status read_model(reader *in) {
  conch_forest *forest = in->builder->forest;
  forest->lowest_category = nextafter(-1, 0);
  CONCH_TRY(read_header(in));
  for (size_t i = 0; !at_end_of_trees(in); i++) {
    conch_status status = read_tree(in);
    if (status) return conch_status_wrap(status, "tree %zu", i);
    forest->trees[i].output = (uint32_t)(i % forest->output_count);
    forest->trees[i].round = (uint32_t)(i / forest->output_count);
  }
  if (forest->tree_count % forest->output_count) {
    return conch_invalid("its %zu trees are not whole rounds of %u", forest->tree_count,
                         forest->output_count);
  }
  while (next_line(in)) {
    if (!conch_text_starts_with(in->key, "pandas_categorical:[[")) continue;
    const char *list = in->key.data + strlen("pandas_categorical:");
    conch_text line = in->whole_line;
    forest->category_names = conch_text_of(
        conch_arena_printf(&forest->arena, "{\"by_column\":%.*s}",
                           (int)CONCH_MIN(line.data + line.size - list, INT32_MAX), list));
    if (!forest->category_names.data) return conch_out_of_memory();
  }
  return CONCH_OK;
}

conch_status conch_lightgbm_read(conch_text content, conch_forest_builder *builder) {
  reader in = {.rest = content, .builder = builder};
  in.line_end = memchr(content.data, '\n', content.size) ? '\n' : '\r';
  conch_status status = read_model(&in);
  conch_numbers_free(in.tree.arrays, CONCH_LIGHTGBM_KEY_COUNT);
  conch_arena_clear(&in.arena);
  return status;
}
