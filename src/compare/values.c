#include "compare/values.h"

#include <inttypes.h>

#include "codec/number.h"
#include "compare/gap.h"
#include "compare/matching.h"
#include "files/convert.h"

enum { BLOCK = 128, LONGEST_STRING_SHOWN = 256 };

conch_status conch_name_member(const conch_collection *collection, int side, size_t row,
                               conch_arena *arena, conch_result_place *place) {
  if (collection->findings->by != CONCH_BY_ID) return CONCH_OK;
  char text[CONCH_NUMBER_ROOM];
  char *end = conch_key_print(text, collection->first_keys[side].type,
                              conch_member_id(collection, side, row));
  place->id = conch_arena_printf(arena, "%.*s", (int)(end - text), text);
  return place->id ? CONCH_OK : conch_out_of_memory();
}

static conch_status locate(const conch_paired_values *paired, size_t at,
                           conch_result_place *out_place) {
  conch_arena *arena = &paired->plan->findings->arena;
  const conch_values *values = &paired->values[CONCH_A];
  int64_t *index = CONCH_ARENA_NEW(arena, int64_t, values->rank), rest = (int64_t)at;
  if (!index) return conch_out_of_memory();
  for (size_t axis = values->rank; axis--; rest /= values->shape[axis]) {
    index[axis] = rest % values->shape[axis];
  }
  CONCH_TRY(conch_plan_locate(paired->plan, paired->spans, rest, out_place));
  out_place->index = index;
  out_place->rank = values->rank;
  if (!paired->members) return CONCH_OK;
  return conch_name_member(paired->members, CONCH_A, (size_t)index[0], arena, out_place);
}

// Shows what was read from text in the type that it was rounded to.
static conch_status show_value(const conch_paired_values *paired, int side, size_t at,
                               conch_example *example) {
  conch_arena *arena = &paired->plan->findings->arena;
  const conch_values *values = &paired->values[side];
  const void *element = conch_values_at(values, at);
  conch_dtype type = paired->pair->findings->types[side];
  char room[CONCH_NUMBER_ROOM];
  conch_text text = {room};
  uint64_t bits = 0;
  if (type == CONCH_TYPE_BYTES) {
    text = *(const conch_text *)element;
    text.size = CONCH_MIN(text.size, (size_t)LONGEST_STRING_SHOWN);
  } else {
    if (type == values->type ||
        !conch_scalar_store(conch_scalar_load(values->type, element), type, &bits)) {
      type = values->type;
      memcpy(&bits, element, conch_dtype_size(type));
    }
    text.size = (size_t)(conch_element_print(room, type, &bits) - room);
  }
  if (conch_dtype_is_float(type)) {
    example->bits[side] =
        conch_arena_printf(arena, "0x%0*" PRIx64, 2 * (int)conch_dtype_size(type), bits);
    if (!example->bits[side]) return conch_out_of_memory();
  }
  example->values[side] = conch_arena_copy_text(arena, text);
  return example->values[side].data ? CONCH_OK : conch_out_of_memory();
}

// An index in A can differ from the same number in B.
static conch_status show_renumbering(const conch_paired_values *paired, size_t at,
                                     conch_example *example) {
  const conch_values *values = &paired->values[CONCH_A];
  conch_arena *arena = &paired->plan->findings->arena;
  int64_t index = (int64_t)conch_element_key(values->type, conch_values_at(values, at));
  int64_t in_b = conch_index_in_b(paired->pair->indices_of, index);
  if (in_b == index) return CONCH_OK;
  example->values[CONCH_A] =
      conch_text_of(in_b == CONCH_LOST_ROW
                        ? conch_arena_printf(arena, "%" PRId64 " (lost)", index)
                        : conch_arena_printf(arena, "%" PRId64 " (%" PRId64 " in B)", index, in_b));
  return example->values[CONCH_A].data ? CONCH_OK : conch_out_of_memory();
}

static conch_status add_example(const conch_paired_values *paired, conch_example **out_example) {
  return conch_examples_add(&paired->pair->findings->first, paired->plan->options->examples,
                            &paired->plan->findings->arena, out_example);
}

__attribute__((noinline)) static conch_status show_difference(const conch_paired_values *paired,
                                                              size_t a, size_t b) {
  conch_example *example;
  CONCH_TRY(add_example(paired, &example));
  CONCH_TRY(locate(paired, a, &example->place));
  CONCH_TRY(show_value(paired, CONCH_A, a, example));
  if (paired->pair->indices_of) CONCH_TRY(show_renumbering(paired, a, example));
  return show_value(paired, CONCH_B, b, example);
}

static conch_status note_beyond(const conch_paired_values *paired, size_t a, size_t b) {
  conch_tensor_findings *findings = paired->pair->findings;
  findings->beyond++;
  return findings->first.count < paired->plan->options->examples ? show_difference(paired, a, b)
                                                                 : CONCH_OK;
}

conch_status conch_note_misshapen(const conch_paired_values *paired) {
  conch_example *example;
  paired->pair->findings->misshapen += paired->entries;
  CONCH_TRY(add_example(paired, &example));
  if (!example) return CONCH_OK;
  for (int side = 0; side < CONCH_SIDES; side++) {
    const conch_values *values = &paired->values[side];
    example->values[side] =
        conch_text_of(conch_arena_printf(&paired->plan->findings->arena, "shape %s",
                                         conch_shape_show(values->shape, values->rank).text));
    if (!example->values[side].data) return conch_out_of_memory();
  }
  return conch_plan_locate(paired->plan, paired->spans, 0, &example->place);
}

static inline conch_status compare_typed(const conch_paired_values *paired, conch_dtype a_type,
                                         conch_dtype b_type, size_t a, size_t b, size_t count) {
  conch_tensor_findings *findings = paired->pair->findings;
  const char *x = conch_values_at(&paired->values[CONCH_A], a),
             *y = conch_values_at(&paired->values[CONCH_B], b);
  for (size_t i = 0; i < count; i++, x += conch_dtype_size(a_type), y += conch_dtype_size(b_type)) {
    if (!conch_elements_differ(a_type, x, b_type, y)) continue;
    conch_gap gap = conch_gap_between(a_type, x, b_type, y);
    findings->differing++;
    if (!gap.finite) findings->not_finite++;
    if (gap.finite) findings->measured = true;
    if (gap.absolute > findings->largest_absolute) findings->largest_absolute = gap.absolute;
    if (gap.relative > findings->largest_relative) findings->largest_relative = gap.relative;
    if (gap.ulp > findings->largest_ulp) findings->largest_ulp = gap.ulp;
    if (!conch_gap_is_within(gap, &findings->tolerance)) {
      CONCH_TRY(note_beyond(paired, a + i, b + i));
    }
  }
  return CONCH_OK;
}

__attribute__((flatten)) static conch_status compare_numbers(const conch_paired_values *paired,
                                                             size_t a, size_t b, size_t count) {
  conch_dtype x = paired->values[CONCH_A].type, y = paired->values[CONCH_B].type;
  if (x == CONCH_TYPE_FP32 && y == x) {
    return compare_typed(paired, CONCH_TYPE_FP32, CONCH_TYPE_FP32, a, b, count);
  }
  return compare_typed(paired, x, y, a, b, count);
}

// Strings and indices are the same or not, with no distance between them.
static conch_status compare_labels(const conch_paired_values *paired, size_t a, size_t b) {
  const conch_values *x = &paired->values[CONCH_A], *y = &paired->values[CONCH_B];
  const void *first = conch_values_at(x, a), *second = conch_values_at(y, b);
  bool same = x->type == CONCH_TYPE_BYTES
                  ? conch_text_equal(*(const conch_text *)first, *(const conch_text *)second)
                  : conch_index_in_b(paired->pair->indices_of,
                                     (int64_t)conch_element_key(x->type, first)) ==
                        (int64_t)conch_element_key(y->type, second);
  if (same) return CONCH_OK;
  paired->pair->findings->differing++;
  return note_beyond(paired, a, b);
}

conch_status conch_compare_values(const conch_paired_values *paired, size_t a, size_t b,
                                  size_t count) {
  const conch_values *x = &paired->values[CONCH_A], *y = &paired->values[CONCH_B];
  const conch_collection *indexed = paired->pair->indices_of;
  bool by_bytes =
      x->type == y->type && x->type != CONCH_TYPE_BYTES && !(indexed && indexed->partners[CONCH_A]);
  size_t size = conch_dtype_size(x->type);
  paired->pair->findings->compared += (int64_t)count;
  if (by_bytes && !memcmp(conch_values_at(x, a), conch_values_at(y, b), count * size)) {
    return CONCH_OK;
  }
  if (indexed || x->type == CONCH_TYPE_BYTES) {
    for (size_t i = 0; i < count; i++) CONCH_TRY(compare_labels(paired, a + i, b + i));
    return CONCH_OK;
  }
  for (size_t done = 0, block; done < count; done += block) {
    block = CONCH_MIN(count - done, (size_t)BLOCK);
    if (by_bytes &&
        !memcmp(conch_values_at(x, a + done), conch_values_at(y, b + done), block * size))
      continue;
    CONCH_TRY(compare_numbers(paired, a + done, b + done, block));
  }
  return CONCH_OK;
}
