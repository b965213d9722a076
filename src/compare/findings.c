#include "compare/findings.h"

#include "compare/trigger.h"

conch_verdict conch_tensor_verdict(const conch_tensor_findings *tensor) {
  if (tensor->ignored) return CONCH_IGNORED;
  if (!conch_tensor_on_both_sides(tensor) || tensor->beyond || tensor->misshapen) {
    return CONCH_DIFFERENT;
  }
  conch_dtype a = tensor->types[CONCH_A], b = tensor->types[CONCH_B];
  if (a == b) return tensor->differing ? CONCH_TOLERATED : CONCH_IDENTICAL;
  bool numbers = a != CONCH_TYPE_BYTES && b != CONCH_TYPE_BYTES;
  return numbers && tensor->tolerance.given ? CONCH_TOLERATED : CONCH_DIFFERENT;
}

conch_verdict conch_matches_verdict(const conch_matches *matches) {
  if (matches->unmatched[CONCH_A] || matches->unmatched[CONCH_B]) return CONCH_DIFFERENT;
  if (!matches->reordered) return CONCH_IDENTICAL;
  return matches->order_counts ? CONCH_DIFFERENT : CONCH_TOLERATED;
}

static conch_verdict graver(conch_verdict a, conch_verdict b) {
  return a > b ? a : b;
}

conch_verdict conch_comparison_verdict(const conch_comparison *comparison) {
  conch_verdict verdict = conch_matches_verdict(&comparison->entries);
  for (size_t i = 0; i < comparison->collection_count; i++) {
    verdict = graver(verdict, conch_matches_verdict(&comparison->collections[i]));
  }
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    verdict = graver(verdict, conch_tensor_verdict(&comparison->tensors[i]));
  }
  for (size_t i = 0; comparison->trigger && i < comparison->trigger->path_count; i++) {
    verdict = graver(verdict, conch_path_verdict(&comparison->trigger->paths[i]));
  }
  return verdict;
}

conch_status conch_comparison_warn(conch_comparison *comparison, const char *message) {
  const char **grown = conch_arena_extend(&comparison->arena, comparison->warnings,
                                          comparison->warning_count, sizeof(*grown));
  if (!grown || !message) return conch_out_of_memory();
  grown[comparison->warning_count++] = message;
  comparison->warnings = grown;
  return CONCH_OK;
}

conch_status conch_examples_add(conch_examples *examples, size_t most, conch_arena *arena,
                                conch_example **out_example) {
  *out_example = NULL;
  if (examples->count >= most) return CONCH_OK;
  conch_example *grown =
      conch_arena_extend(arena, examples->items, examples->count, sizeof(*grown));
  if (!grown) return conch_out_of_memory();
  examples->items = grown;
  *out_example = &grown[examples->count++];
  return CONCH_OK;
}
