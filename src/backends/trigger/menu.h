// A menu with every name looked up and every type checked. It never changes, so threads share it.
#pragma once

#include "backends/trigger/modifiers.h"
#include "detector/event_tensors.h"
#include "model/dependency.h"
#include "model/trigger_terms.h"

enum {
  CONCH_MOST_PRODUCERS = 256,
  CONCH_MOST_PATH_STEPS = 1 << 14,  // the place of the deciding one has 14 bits
};

typedef struct conch_producer_set {
  uint64_t words[CONCH_MOST_PRODUCERS / 64];
} conch_producer_set;

static inline void conch_producer_set_add(conch_producer_set *set, size_t producer) {
  set->words[producer / 64] |= (uint64_t)1 << producer % 64;
}

static inline bool conch_producer_set_has(const conch_producer_set *set, size_t producer) {
  return set->words[producer / 64] >> producer % 64 & 1;
}

static inline void conch_producer_set_join(conch_producer_set *set,
                                           const conch_producer_set *more) {
  for (size_t i = 0; i < CONCH_COUNT_OF(set->words); i++) set->words[i] |= more->words[i];
}

static inline bool conch_producer_set_covers(const conch_producer_set *set,
                                             const conch_producer_set *part) {
  uint64_t missing = 0;
  for (size_t i = 0; i < CONCH_COUNT_OF(set->words); i++)
    missing |= part->words[i] & ~set->words[i];
  return !missing;
}

static inline bool conch_producer_set_meets(const conch_producer_set *a,
                                            const conch_producer_set *b) {
  uint64_t common = 0;
  for (size_t i = 0; i < CONCH_COUNT_OF(a->words); i++) common |= a->words[i] & b->words[i];
  return common;
}

typedef struct conch_definition conch_definition;
typedef struct conch_expression conch_expression;

// A tensor that the event brings or a producer makes.
typedef struct conch_product {
  conch_event_tensor tensor;           // `optional` says that the event need not bring it
  size_t index;                        // among the menu's
  conch_definition *maker;             // NULL for the event's
  size_t port;                         // without a maker: among the menu's inputs, or the labels
  bool is_label;                       // Event_run and the like
  bool used, used_on_host;             // by the menu itself
  bool kept;                           // it is an output unless a request says otherwise
  struct conch_product *older_member;  // of its collection
} conch_product;

// One input of a producer: a product as it is, or a table of expressions. Neither: it is left out.
typedef struct conch_feed {
  conch_product *product;
  const conch_statement *table;
  const conch_expression **columns;
  size_t column_count;
} conch_feed;

// The rows of some products that pass a selection, or all of them.
typedef struct conch_collection {
  conch_text base;                    // the products' names start with it
  const conch_product *measure;       // one of them, to count rows by
  const conch_definition *selection;  // NULL for all
} conch_collection;

typedef struct conch_producer {
  size_t index;  // among the producers
  const conch_dependency *model;
  bool offloaded, remote;
  conch_feed *feeds;        // by the model's inputs
  conch_product **outputs;  // by the model's outputs; NULL for one that the menu cannot hold
  // Its entries are rows of a table, not events: one for each object, or else for each event.
  bool tabular;
  conch_collection each;     // `measure` is NULL unless there is one for each object
  int64_t most_entries;      // in one request
  conch_producer_set waits;  // the producers that come before it
} conch_producer;

typedef enum conch_step_use {
  CONCH_STEP_PLAIN,
  CONCH_STEP_INVERTED,
  CONCH_STEP_IGNORED
} conch_step_use;

typedef struct conch_step {
  const conch_definition *module;
  conch_step_use use;
} conch_step;

// A producer, collection, field, value, filter, prescale or path.
struct conch_definition {
  const conch_statement *statement;
  size_t index;   // among the menu's
  size_t module;  // for a producer, filter or prescale: among those
  enum { CONCH_UNRESOLVED, CONCH_RESOLVING, CONCH_RESOLVED } state;
  unsigned depth;            // of the longest chain of definitions below it
  conch_producer_set needs;  // all that must have run before it has a result; a producer, too

  const conch_expression *expression;  // for a collection, its condition
  conch_collection source;             // of a collection or a field
  conch_producer *producer;
  uint64_t factor, seed;  // of a prescale
  conch_step *steps;
  size_t step_count;
};

typedef struct conch_menu {
  conch_arena *arena;
  conch_statement *script;
  conch_definition **definitions, **modules, **producers, **paths;
  size_t definition_count, module_count, producer_count, path_count;
  conch_product **products;
  size_t product_count;
  size_t input_count;             // of the products that the event brings, but for its labels
  bool on_device;                 // a producer that a path or `keep` needs runs on one
  struct conch_meanings **names;  // a hash table
  conch_definition *resolving;    // the innermost of the definitions that are being resolved
  unsigned depth;                 // their count
} conch_menu;

// Loads the producers' models, resolves the script, and adds the status path.
conch_status conch_menu_compile(conch_menu *menu, const conch_model_source *source,
                                const conch_modifier *modifiers, size_t modifier_count);
