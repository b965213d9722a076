// The weights file of a ROOT TMVA boosted decision tree. Expat hands over its elements in order,
// and all that bears on the trees comes before them.
//
//   MethodSetup ── GeneralInfo ── Info       Options ── Option       Variables ── Variable
//               ── Classes       Transformations       Weights ── BinaryTree ── Node ── Node ...
#include <expat.h>
#include <inttypes.h>

#include "backends/forest/formats/draft.h"
#include "backends/forest/formats/formats.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "codec/number.h"

#define ROOT_RELEASE(major, minor, patch) ((major) << 16 | (minor) << 8 | (patch))

enum { PIECE_SIZE = 1 << 20 };

typedef enum task { CLASSIFICATION, MULTICLASS, REGRESSION } task;
typedef enum option { BOOST_TYPE, USE_YES_NO_LEAF, USE_WEIGHTED_TREES, OTHER_OPTION } option;

// A Node whose end has not come yet.
typedef struct open_node {
  size_t id;
  int64_t children[2];  // -1 until they come
  int64_t variable, cut_type;
  float cut;
  double response;
} open_node;

typedef struct reader {
  XML_Parser parser;
  conch_status status;
  conch_forest_builder *builder;
  conch_arena arena;
  bool has_root, has_weights, in_tree;

  task task;
  int64_t release, classes;
  conch_bytes options[OTHER_OPTION];
  option open_option;
  conch_text *names;
  size_t name_count;

  bool sums_responses;   // a gradient boost; the others average
  const char *response;  // the attribute of a leaf that counts
  double tree_weight, total_weight;
  conch_draft draft;
  open_node *open;
  size_t depth, open_capacity;
  uint32_t leaf_count;
} reader;

// Its `data` is NULL if there is none.
static conch_text attribute(const char **attributes, const char *name) {
  while (*attributes && strcmp(*attributes, name) != 0) attributes += 2;
  return conch_text_of(*attributes ? attributes[1] : NULL);
}

static conch_status not_a_number(const char **attributes, const char *name) {
  conch_text text = attribute(attributes, name);
  if (!text.data) return conch_invalid("%s is missing", name);
  return conch_invalid("%s is '%.*s', not a number", name, CONCH_SHOW(text));
}

static conch_status read_integer(const char **attributes, const char *name, int64_t *out_value) {
  return conch_parse_int64(conch_text_trim(attribute(attributes, name)), out_value)
             ? CONCH_OK
             : not_a_number(attributes, name);
}

static conch_status read_real(const char **attributes, const char *name, double *out_value) {
  return conch_parse_double(conch_text_trim(attribute(attributes, name)), out_value)
             ? CONCH_OK
             : not_a_number(attributes, name);
}

static bool is_set(const char **attributes, const char *name) {
  conch_text text = conch_text_trim(attribute(attributes, name));
  return text.size && !conch_text_is(text, "0");
}

static bool option_is(const reader *in, option which, const char *value) {
  return conch_text_is_caseless(conch_text_trim(conch_bytes_text(&in->options[which])), value);
}

static conch_status begin_root(reader *in, const char *element, const char **attributes) {
  in->has_root = true;
  if (strcmp(element, "MethodSetup") != 0) return conch_invalid("it is XML, but not TMVA's");
  conch_text rest = attribute(attributes, "Method"), method = conch_text_cut(&rest, ':');
  if (conch_text_is(method, "BDT")) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "its TMVA method is '%.*s', and only a BDT is a forest",
                    CONCH_SHOW(method));
}

// The release is written as "6.26/10 [399882]".
static void read_info(reader *in, const char **attributes) {
  conch_text name = attribute(attributes, "name"), value = attribute(attributes, "value");
  if (conch_text_is(name, "ROOT Release")) {
    conch_text_cut(&value, '[');
    conch_parse_int64(conch_text_cut(&value, ']'), &in->release);
  } else if (conch_text_is(name, "AnalysisType")) {
    in->task = conch_text_is(value, "Regression")   ? REGRESSION
               : conch_text_is(value, "Multiclass") ? MULTICLASS
                                                    : CLASSIFICATION;
  }
}

static void begin_option(reader *in, const char **attributes) {
  static const char *const names[] = {"BoostType", "UseYesNoLeaf", "UseWeightedTrees"};
  conch_text name = attribute(attributes, "name");
  for (in->open_option = 0; in->open_option < OTHER_OPTION; in->open_option++) {
    if (conch_text_is(name, names[in->open_option])) break;
  }
}

static conch_status add_variable(reader *in, const char **attributes) {
  in->names = conch_arena_extend(&in->arena, in->names, in->name_count, sizeof(*in->names));
  if (!in->names) return conch_out_of_memory();
  conch_text name = conch_arena_copy_text(&in->arena, attribute(attributes, "Expression"));
  in->names[in->name_count++] = name;
  return name.data ? CONCH_OK : conch_out_of_memory();
}

static conch_status begin_weights(reader *in) {
  conch_forest *forest = in->builder->forest;
  if (in->has_weights) return conch_invalid("it has two lists of trees");
  in->has_weights = forest->rounds_inputs = true;
  for (option each = 0; each < OTHER_OPTION; each++)
    CONCH_TRY(conch_bytes_status(&in->options[each]));
  if (option_is(in, BOOST_TYPE, "AdaBoostR2")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "its BoostType AdaBoostR2 takes a median of the trees; train with Grad");
  }
  static const char *const boosts[] = {"",        "AdaBoost", "AdaCost",
                                       "Bagging", "Grad",     "RealAdaBoost"};
  bool known = false;
  for (size_t i = 0; i < CONCH_COUNT_OF(boosts); i++) known |= option_is(in, BOOST_TYPE, boosts[i]);
  if (!known) {
    return conch_invalid("its BoostType '%.*s' is none of TMVA's",
                         CONCH_SHOW(conch_bytes_text(&in->options[BOOST_TYPE])));
  }
  in->sums_responses = option_is(in, BOOST_TYPE, "Grad") || in->task == MULTICLASS;
  bool yes_or_no =
      option_is(in, USE_YES_NO_LEAF, "True") && !option_is(in, BOOST_TYPE, "RealAdaBoost");
  in->response = in->sums_responses || in->task == REGRESSION ? "res"
                 : yes_or_no                                  ? "nType"
                                                              : "purity";
  forest->outputs_are_classes = in->task == MULTICLASS;
  if (in->task == MULTICLASS) forest->link = CONCH_LINK_SOFTMAX;
  if (in->task == CLASSIFICATION && in->sums_responses) forest->link = CONCH_LINK_TANH;
  CONCH_TRY(conch_forest_set_shape(in->builder, (int64_t)in->name_count,
                                   in->task == MULTICLASS ? in->classes : 1));
  return conch_forest_set_names(in->builder, in->names, in->name_count);
}

static conch_status begin_tree(reader *in, const char **attributes) {
  conch_forest *forest = in->builder->forest;
  if (!in->has_weights || in->in_tree) return conch_invalid("a BinaryTree is out of place");
  double weight;
  CONCH_TRY(read_real(attributes, "boostWeight", &weight));
  if (in->task == REGRESSION && in->sums_responses && !forest->tree_count)
    forest->base_margins[0] = weight;
  in->tree_weight = in->sums_responses || option_is(in, USE_WEIGHTED_TREES, "False") ? 1 : weight;
  in->total_weight += in->tree_weight;
  in->in_tree = true;
  in->leaf_count = 0;
  return CONCH_OK;
}

static conch_status end_tree(reader *in) {
  conch_forest *forest = in->builder->forest;
  size_t index = forest->tree_count;
  in->in_tree = false;
  CONCH_TRY(conch_status_wrap(conch_draft_add_tree(&in->draft, CONCH_LEAF_SCALAR, in->builder),
                              "tree %zu", index));
  forest->trees[index].output = (uint32_t)(index % forest->output_count);
  forest->trees[index].round = (uint32_t)(index / forest->output_count);
  return CONCH_OK;
}

static conch_status begin_node(reader *in, const char **attributes) {
  if (!in->in_tree || (!in->depth && in->draft.count))
    return conch_invalid("a Node is out of place");
  if (is_set(attributes, "NCoef"))
    return conch_fail(CONCH_UNSUPPORTED, "it has Fisher cuts; train with UseFisherCuts=False");
  open_node node = {.children = {-1, -1}};
  CONCH_TRY(conch_draft_append(&in->draft, &node.id));
  CONCH_TRY(read_integer(attributes, "IVar", &node.variable));
  CONCH_TRY(read_integer(attributes, "cType", &node.cut_type));
  CONCH_TRY(read_real(attributes, in->response, &node.response));
  if (!conch_parse_float(conch_text_trim(attribute(attributes, "Cut")), &node.cut))
    return not_a_number(attributes, "Cut");
  if (in->depth) {
    conch_text side = attribute(attributes, "pos");
    int64_t *place = &in->open[in->depth - 1].children[conch_text_is(side, "r")];
    if (*place >= 0 || (!conch_text_is(side, "l") && !conch_text_is(side, "r")))
      return conch_invalid("a Node's children must be one with pos 'l' and one with 'r'");
    *place = (int64_t)node.id;
  }
  if (!CONCH_GROW(in->open, in->open_capacity, in->depth + 1)) return conch_out_of_memory();
  in->open[in->depth++] = node;
  return CONCH_OK;
}

// ROOT changed its test from x > cut, in one branch of releases and then in the next.
static conch_comparison comparison_of(int64_t release) {
  bool inclusive = (release >= ROOT_RELEASE(5, 34, 20) && release < ROOT_RELEASE(6, 0, 0)) ||
                   release >= ROOT_RELEASE(6, 2, 0);
  return inclusive ? CONCH_AT_LEAST : CONCH_ABOVE;
}

static conch_status end_node(reader *in) {
  const open_node *ended = &in->open[--in->depth];
  conch_draft_node *drafted = &in->draft.nodes[ended->id];
  if (ended->children[0] < 0 && ended->children[1] < 0) {
    drafted->node.value = ended->response * in->tree_weight;
    drafted->node.leaf_number = in->leaf_count++;
    return CONCH_OK;
  }
  if (ended->variable < 0 || ended->variable >= (int64_t)in->name_count)
    return conch_invalid("IVar is %" PRId64 ", of %zu variables", ended->variable, in->name_count);
  drafted->node.feature = (uint32_t)ended->variable;
  conch_branches branches = {ended->children[ended->cut_type != 0],
                             ended->children[!ended->cut_type]};
  conch_split_by_comparison(in->builder->forest, comparison_of(in->release), ended->cut, branches,
                            &drafted->node, drafted->children);
  return CONCH_OK;
}

static conch_status begin_element(reader *in, const char *element, const char **attributes) {
  if (!in->has_root) return begin_root(in, element, attributes);
  if (!strcmp(element, "Node")) return begin_node(in, attributes);
  if (!strcmp(element, "BinaryTree")) return begin_tree(in, attributes);
  if (!strcmp(element, "Weights")) {
    if (!attribute(attributes, "PreselectionLowBkgVar0").data) return begin_weights(in);
    return conch_fail(CONCH_UNSUPPORTED, "it has preselection cuts; train without DoPreselection");
  }
  if (!strcmp(element, "Transformations") && is_set(attributes, "NTransformations")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "it transforms its variables; train with VarTransform=None");
  }
  if (in->has_weights) return CONCH_OK;
  if (!strcmp(element, "Variable")) return add_variable(in, attributes);
  if (!strcmp(element, "Classes")) return read_integer(attributes, "NClass", &in->classes);
  if (!strcmp(element, "Info")) read_info(in, attributes);
  if (!strcmp(element, "Option")) begin_option(in, attributes);
  return CONCH_OK;
}

// Takes `status`. Expat may still call once it has been stopped.
static void note(reader *in, conch_status status) {
  if (!status) return;
  in->status = conch_status_wrap(status, "line %lu", XML_GetCurrentLineNumber(in->parser));
  XML_StopParser(in->parser, false);
}

static void on_start(void *context, const char *element, const char **attributes) {
  reader *in = context;
  if (!in->status) note(in, begin_element(in, element, attributes));
}

static void on_end(void *context, const char *element) {
  reader *in = context;
  in->open_option = OTHER_OPTION;
  if (!in->status && !strcmp(element, "Node")) note(in, end_node(in));
  if (!in->status && !strcmp(element, "BinaryTree")) note(in, end_tree(in));
}

static void on_text(void *context, const char *text, int size) {
  reader *in = context;
  if (in->open_option != OTHER_OPTION)
    conch_bytes_append(&in->options[in->open_option], text, (size_t)size);
}

// Entities, which a small file could expand to any size, are declared there.
static void on_document_type(void *context, const char *name, const char *system_id,
                             const char *public_id, int has_subset) {
  (void)name, (void)system_id, (void)public_id, (void)has_subset;
  reader *in = context;
  if (!in->status) note(in, conch_invalid("it has a DOCTYPE, which TMVA does not write"));
}

static conch_status read_model(reader *in, conch_text rest) {
  XML_SetUserData(in->parser, in);
  XML_SetElementHandler(in->parser, on_start, on_end);
  XML_SetCharacterDataHandler(in->parser, on_text);
  XML_SetStartDoctypeDeclHandler(in->parser, on_document_type);
  for (size_t size; (size = CONCH_MIN(rest.size, PIECE_SIZE)); rest.data += size) {
    rest.size -= size;
    if (XML_Parse(in->parser, rest.data, (int)size, !rest.size) == XML_STATUS_OK) continue;
    if (in->status) return in->status;
    return conch_invalid("line %lu: the XML is damaged or cut short: %s",
                         XML_GetCurrentLineNumber(in->parser),
                         XML_ErrorString(XML_GetErrorCode(in->parser)));
  }
  if (!in->has_weights) return conch_invalid("it has no Weights");
  if (!in->sums_responses) {
    conch_forest *forest = in->builder->forest;
    conch_forest_weigh_leaves(forest, &(double){in->total_weight > 0 ? 1 / in->total_weight : 0},
                              1);
    forest->leaves_are_divided = true;
  }
  return CONCH_OK;
}

conch_status conch_tmva_read(conch_text content, conch_forest_builder *builder) {
  reader in = {XML_ParserCreate("UTF-8"), .builder = builder, .open_option = OTHER_OPTION};
  if (!in.parser) return conch_out_of_memory();
  conch_status status = read_model(&in, conch_text_trim(content));
  XML_ParserFree(in.parser);
  for (option each = 0; each < OTHER_OPTION; each++) conch_bytes_clear(&in.options[each]);
  conch_draft_clear(&in.draft);
  conch_free(in.open);
  conch_arena_clear(&in.arena);
  return status;
}
