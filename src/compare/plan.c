#include "compare/plan.h"

#include "codec/number.h"
#include "files/convert.h"
#include "model/output_choice.h"
#include "model/trigger_terms.h"

// Collections whose members have no id, but tensors that tell them apart.
static const struct {
  const char *name;
  conch_match_by by;
  const char *keys[CONCH_KEY_PARTS];
} known_collections[] = {
    {"PixelError", CONCH_BY_CODE, {"PixelError_code"}},
    {"PixelDigi", CONCH_BY_PIXEL, {"PixelDigi_module", "PixelDigi_col", "PixelDigi_row"}},
    {"PixelHit", CONCH_BY_XYZ, {"PixelHit_z", "PixelHit_x", "PixelHit_y"}},
    {"Vertex", CONCH_BY_Z, {"Vertex_z"}},
    {"Doublet", CONCH_BY_HITS, {"Doublet_hits"}},
    {"Connection", CONCH_BY_HITS, {"Connection_hits"}},
    {"Tuple", CONCH_BY_HITS, {"Tuple_hits"}},
    {"Track", CONCH_BY_HITS, {"Track_hits"}},
};

static const struct {
  const char *tensor, *collection;
} known_indices[] = {{"PixelDigi_hit", "PixelHit"},   {"Doublet_hits", "PixelHit"},
                     {"Connection_hits", "PixelHit"}, {"Tuple_hits", "PixelHit"},
                     {"Track_hits", "PixelHit"},      {"Track_vertex", "Vertex"}};

static const conch_tensor_spec *spec_of(const conch_plan *plan, const conch_tensor_pair *pair,
                                        int side) {
  return &plan->sides[side].contents.tensors[pair->columns[side]];
}

static conch_tensor_pair *find_pair(const conch_plan *plan, conch_text name) {
  for (size_t i = 0; i < plan->pair_count; i++) {
    if (conch_text_equal(plan->pairs[i].findings->name, name)) return &plan->pairs[i];
  }
  return NULL;
}

static conch_status add_tensor(conch_plan *plan, int side, size_t column, bool sole) {
  const conch_file_contents *contents = &plan->sides[side].contents;
  const conch_tensor_spec *spec = &contents->tensors[column];
  conch_tensor_pair *pair = sole && side == CONCH_B ? plan->pairs : find_pair(plan, spec->name);
  if (!pair) {
    pair = &plan->pairs[plan->pair_count];
    *pair = (conch_tensor_pair){&plan->findings->tensors[plan->pair_count++],
                                {CONCH_NO_TENSOR, CONCH_NO_TENSOR}};
  }
  if (contents->named || !pair->findings->name.data) {
    pair->findings->name = conch_arena_copy_text(&plan->findings->arena, spec->name);
  }
  pair->columns[side] = column;
  pair->findings->types[side] = spec->type;
  return pair->findings->name.data ? CONCH_OK : conch_out_of_memory();
}

static void adopt_types(conch_plan *plan, conch_tensor_pair *pair) {
  conch_dtype *types = pair->findings->types;
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!plan->sides[side].contents.text || plan->sides[!side].contents.text ||
        types[side] != CONCH_TYPE_FP64 || types[!side] == CONCH_TYPE_BYTES) {
      continue;
    }
    types[side] = types[!side];
    if (!conch_dtype_is_float(types[side])) continue;
    plan->sides[side].adopted_types[pair->columns[side]] = types[side];
  }
}

// Two tensors that are alone in their files go together if either has no name.
static conch_status pair_tensors(conch_plan *plan) {
  const conch_file_contents *a = &plan->sides[CONCH_A].contents,
                            *b = &plan->sides[CONCH_B].contents;
  size_t most = a->tensor_count + b->tensor_count;
  plan->pairs = CONCH_ARENA_NEW(&plan->findings->arena, conch_tensor_pair, most);
  plan->findings->tensors = CONCH_ARENA_NEW(&plan->findings->arena, conch_tensor_findings, most);
  if (!plan->pairs || !plan->findings->tensors) return conch_out_of_memory();
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t i = 0; i < plan->sides[side].contents.tensor_count; i++) {
      CONCH_TRY(add_tensor(plan, side, i, most == 2 && !(a->named && b->named)));
    }
  }
  plan->findings->tensor_count = plan->pair_count;
  plan->shapeless = a->text || b->text;
  for (size_t i = 0; i < plan->pair_count; i++) {
    if (conch_tensor_on_both_sides(plan->pairs[i].findings)) adopt_types(plan, &plan->pairs[i]);
  }
  return CONCH_OK;
}

static bool covers(const conch_compare_rule *rule, const conch_tensor_findings *tensor) {
  if (rule->pattern.size) return conch_name_fits(tensor->name, rule->pattern);
  return conch_dtype_is_float(tensor->types[CONCH_A]) ||
         conch_dtype_is_float(tensor->types[CONCH_B]);
}

static void apply(const conch_compare_rule *rule, conch_tensor_findings *tensor) {
  conch_tolerance *tolerance = &tensor->tolerance;
  if (!tolerance->given) *tolerance = (conch_tolerance){rule->kind != CONCH_RULE_IGNORE, .ulp = -1};
  switch (rule->kind) {
  case CONCH_RULE_ABSOLUTE: tolerance->absolute = rule->limit; break;
  case CONCH_RULE_RELATIVE: tolerance->relative = rule->limit; break;
  case CONCH_RULE_ULP: tolerance->ulp = (int64_t)CONCH_MIN(rule->limit, 0x1p62); break;
  case CONCH_RULE_IGNORE: tensor->ignored = true; break;
  }
}

static conch_status apply_rules(conch_plan *plan, bool with_patterns) {
  for (size_t i = 0; i < plan->options->rule_count; i++) {
    const conch_compare_rule *rule = &plan->options->rules[i];
    if ((rule->pattern.size > 0) != with_patterns) continue;
    bool used = false;
    for (size_t j = 0; j < plan->pair_count; j++) {
      if (!covers(rule, plan->pairs[j].findings)) continue;
      apply(rule, plan->pairs[j].findings);
      used = true;
    }
    if (!used && with_patterns) {
      return conch_invalid("neither file has a tensor '%.*s'", CONCH_SHOW(rule->pattern));
    }
  }
  return CONCH_OK;
}

static bool holds_numbers(const conch_tensor_findings *tensor, int side) {
  return tensor->types[side] != CONCH_TYPE_BYTES;
}

static void keep_comparable(conch_plan *plan) {
  size_t kept = 0;
  for (size_t i = 0; i < plan->pair_count; i++) {
    const conch_tensor_findings *tensor = plan->pairs[i].findings;
    if (conch_tensor_on_both_sides(tensor) && !tensor->ignored &&
        holds_numbers(tensor, CONCH_A) == holds_numbers(tensor, CONCH_B)) {
      plan->pairs[kept++] = plan->pairs[i];
    }
  }
  plan->pair_count = kept;
}

static conch_tensor_pair *find_numbers(const conch_plan *plan, const char *name) {
  conch_tensor_pair *pair = find_pair(plan, conch_text_of(name));
  return pair && holds_numbers(pair->findings, CONCH_A) ? pair : NULL;
}

// Where both sides are text, any numbers may be integers.
static conch_tensor_pair *find_integers(const conch_plan *plan, const char *name) {
  conch_tensor_pair *pair = find_numbers(plan, name);
  if (!pair || (plan->sides[CONCH_A].contents.text && plan->sides[CONCH_B].contents.text)) {
    return pair;
  }
  const conch_dtype *types = pair->findings->types;
  return conch_dtype_is_float(types[CONCH_A]) || conch_dtype_is_float(types[CONCH_B]) ? NULL : pair;
}

static bool belongs_to(const conch_tensor_pair *pair, conch_text collection) {
  conch_text name = pair->findings->name;
  return name.size > collection.size && name.data[collection.size] == '_' &&
         !memcmp(name.data, collection.data, collection.size);
}

// The name of the collection whose ids these are, or nothing.
static conch_text identified_by(const conch_tensor_pair *pair) {
  conch_text name = pair->findings->name;
  bool ids = conch_text_ends_with(name, "_id") && holds_numbers(pair->findings, CONCH_A);
  return (conch_text){name.data, ids ? name.size - strlen("_id") : 0};
}

static bool has_rows(const conch_plan *plan, const conch_tensor_pair *pair) {
  return spec_of(plan, pair, CONCH_A)->rank && spec_of(plan, pair, CONCH_B)->rank;
}

// Without events, a file that is one flat collection has its entries matched by id.
static void choose_entry_keys(conch_plan *plan) {
  static const char *const names[] = {"Event_run", "Event_lumi", "Event_number"};
  conch_matches *entries = &plan->findings->entries;
  entries->order_counts = plan->options->same_order;
  for (size_t i = 0; i < CONCH_KEY_PARTS && find_numbers(plan, "Event_number"); i++) {
    const conch_tensor_pair *key = find_numbers(plan, names[i]);
    if (key) plan->keys[plan->key_count++] = key;
    entries->by = CONCH_BY_EVENT;
  }
  for (size_t i = 0; i < plan->pair_count && !plan->key_count; i++) {
    conch_text name = identified_by(&plan->pairs[i]);
    bool flat = name.size && !has_rows(plan, &plan->pairs[i]);
    for (size_t j = 0; flat && j < plan->pair_count; j++) flat = belongs_to(&plan->pairs[j], name);
    if (!flat) continue;
    plan->keys[plan->key_count++] = &plan->pairs[i];
    entries->by = CONCH_BY_ID;
  }
}

static conch_collection *find_collection(const conch_plan *plan, conch_text name) {
  for (size_t i = 0; i < plan->findings->collection_count; i++) {
    if (conch_text_equal(plan->collections[i].findings->name, name)) return &plan->collections[i];
  }
  return NULL;
}

// Nothing but their order tells members without an id apart exactly, so it counts as a value does.
static void add_collection(conch_plan *plan, conch_text name, conch_match_by by,
                           conch_collection collection) {
  size_t index = plan->findings->collection_count++;
  conch_matches *findings = collection.findings = &plan->findings->collections[index];
  plan->collections[index] = collection;
  bool exact = by != CONCH_BY_ID;
  for (conch_tensor_pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
    if (!belongs_to(pair, name) || !has_rows(plan, pair)) continue;
    // Of "Jet" and "Jet_sub", the longer name owns Jet_sub_pt.
    if (pair->collection && pair->collection->findings->name.size > name.size) continue;
    pair->collection = &plan->collections[index];
    exact &= !pair->findings->tolerance.given;
  }
  *findings = (conch_matches){name, by, .order_counts = exact || plan->options->same_order};
}

static void add_known_collection(conch_plan *plan, size_t known) {
  conch_text name = conch_text_of(known_collections[known].name);
  conch_collection collection = {0};
  for (size_t i = 0; i < CONCH_KEY_PARTS && known_collections[known].keys[i]; i++) {
    const conch_tensor_pair *key = find_numbers(plan, known_collections[known].keys[i]);
    if (!key || !has_rows(plan, key)) return;
    collection.keys[collection.key_count++] = key;
  }
  if (find_collection(plan, name)) return;
  add_collection(plan, name, known_collections[known].by, collection);
}

static conch_status find_collections(conch_plan *plan) {
  conch_arena *arena = &plan->findings->arena;
  plan->collections = CONCH_ARENA_NEW(arena, conch_collection, plan->pair_count);
  plan->findings->collections = CONCH_ARENA_NEW(arena, conch_matches, plan->pair_count);
  if (!plan->collections || !plan->findings->collections) return conch_out_of_memory();
  for (const conch_tensor_pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
    if (!identified_by(pair).size || !has_rows(plan, pair)) continue;
    add_collection(plan, identified_by(pair), CONCH_BY_ID,
                   (conch_collection){.keys = {pair}, .key_count = 1});
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(known_collections); i++) add_known_collection(plan, i);
  for (size_t i = 0; i < CONCH_COUNT_OF(known_indices); i++) {
    conch_tensor_pair *pair = find_integers(plan, known_indices[i].tensor);
    if (!pair) continue;
    pair->indices_of = find_collection(plan, conch_text_of(known_indices[i].collection));
  }
  return CONCH_OK;
}

conch_status conch_plan_make(conch_plan *plan) {
  CONCH_TRY(pair_tensors(plan));
  CONCH_TRY(apply_rules(plan, false));
  CONCH_TRY(apply_rules(plan, true));
  keep_comparable(plan);
  choose_entry_keys(plan);
  plan->trigger_results = find_integers(plan, CONCH_TRIGGER_RESULTS);
  if (plan->trigger_results && !has_rows(plan, plan->trigger_results)) plan->trigger_results = NULL;
  return find_collections(plan);
}

conch_entry_key conch_plan_key(const conch_plan *plan, int side, const conch_span *span) {
  conch_entry_key key = {{0}};
  for (size_t i = 0; i < plan->key_count; i++) {
    size_t column = plan->keys[i]->columns[side];
    conch_text bytes = conch_span_bytes(span, column, 1);
    if (bytes.size) key.parts[i] = conch_element_key(span->columns[column].type, bytes.data);
  }
  return key;
}

char *conch_key_print(char *room, conch_dtype type, uint64_t key) {
  return type == CONCH_TYPE_UINT64 ? conch_print_uint64(room, key)
                                   : conch_print_int64(room, (int64_t)key);
}

conch_status conch_plan_name_entry(const conch_plan *plan, const conch_entry_key *key,
                                   conch_result_place *place) {
  if (!plan->key_count) return CONCH_OK;
  char text[CONCH_KEY_PARTS * CONCH_NUMBER_ROOM], *end = text;
  int side = place->entries[CONCH_A] < 0 ? CONCH_B : CONCH_A;
  for (size_t i = 0; i < plan->key_count; i++) {
    if (i) *end++ = ':';
    end = conch_key_print(end, plan->keys[i]->findings->types[side], key->parts[i]);
  }
  const char *name = conch_arena_printf(&plan->findings->arena, "%.*s", (int)(end - text), text);
  *(plan->findings->entries.by == CONCH_BY_EVENT ? &place->event : &place->id) = name;
  return name ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_plan_locate(const conch_plan *plan, const conch_span spans[CONCH_SIDES],
                               int64_t skipped, conch_result_place *out_place) {
  conch_span entry = spans[CONCH_A];
  conch_span_advance(&entry, skipped);
  conch_entry_key key = conch_plan_key(plan, CONCH_A, &entry);
  *out_place = (conch_result_place){{entry.number, spans[CONCH_B].number + skipped}};
  return conch_plan_name_entry(plan, &key, out_place);
}
