#include "protocol/classification.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "codec/number.h"
#include "protocol/infer_rules.h"

// Of one output, over all its rows. Each becomes a string many times the size of its score.
enum { MOST_CLASSES = 1 << 22 };

// Orders as its score does, so that one comparison serves every type.
typedef struct candidate {
  uint64_t rank;
  size_t index;
} candidate;

static const uint64_t sign_bit = UINT64_C(1) << 63;

static bool is_real(conch_dtype type) {
  return type == CONCH_TYPE_FP32 || type == CONCH_TYPE_FP64;
}

static double real_at(const conch_column *scores, size_t place) {
  return scores->type == CONCH_TYPE_FP32 ? ((const float *)scores->data)[place]
                                         : ((const double *)scores->data)[place];
}

// Signed ones are extended.
static uint64_t integer_at(const conch_column *scores, size_t place) {
  size_t size = conch_dtype_size(scores->type);
  uint64_t bits = 0, sign = sign_bit >> (64 - 8 * size);
  memcpy(&bits, (const char *)scores->data + place * size, size);
  return conch_dtype_is_signed_integer(scores->type) ? (bits ^ sign) - sign : bits;
}

static uint64_t rank_at(const conch_column *scores, size_t place) {
  if (!is_real(scores->type)) {
    return integer_at(scores, place) ^ (conch_dtype_is_signed_integer(scores->type) ? sign_bit : 0);
  }
  double score = real_at(scores, place) + 0.0;  // -0 is no less than 0
  uint64_t bits;
  memcpy(&bits, &score, sizeof(bits));
  return isnan(score) ? 0 : bits & sign_bit ? ~bits : bits | sign_bit;
}

static int best_first(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  if (a->rank != b->rank) return a->rank > b->rank ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

// Puts `newcomer` at or below `place` in a heap that has its worst candidate on top.
static void sink(candidate *heap, size_t count, size_t place, candidate newcomer) {
  for (size_t child; (child = 2 * place + 1) < count; place = child) {
    child += child + 1 < count && best_first(&heap[child + 1], &heap[child]) > 0;
    if (best_first(&heap[child], &newcomer) < 0) break;
    heap[place] = heap[child];
  }
  heap[place] = newcomer;
}

// The `kept` best of the `width` scores from `start`, in order.
static void choose_best(const conch_column *scores, size_t start, size_t width, size_t kept,
                        candidate *out_best) {
  for (size_t i = kept; i-- > 0;) {
    sink(out_best, kept, i, (candidate){rank_at(scores, start + i), i});
  }
  for (size_t i = kept; i < width; i++) {
    uint64_t rank = rank_at(scores, start + i);
    if (rank > out_best[0].rank) sink(out_best, kept, 0, (candidate){rank, i});
  }
  qsort(out_best, kept, sizeof(*out_best), best_first);
}

// As "%f" does in the C locale.
static void append_real(double score, conch_bytes *out) {
  char text[400];
  int size = snprintf(text, sizeof(text), "%f", isnan(score) ? (double)NAN : score);
  if (!isfinite(score)) {
    conch_bytes_append_string(out, text);
    return;
  }
  conch_bytes_append(out, text, strspn(text, "-0123456789"));
  conch_bytes_append_char(out, '.');
  conch_bytes_append_string(out, text + size - 6);
}

static void append_class(const conch_column *scores, size_t place, size_t index, conch_text label,
                         conch_bytes *out) {
  uint32_t length = 0;
  conch_bytes_append(out, &length, sizeof(length));
  size_t start = out->size;
  if (is_real(scores->type)) {
    append_real(real_at(scores, place), out);
  } else if (conch_dtype_is_signed_integer(scores->type)) {
    conch_append_int64(out, (int64_t)integer_at(scores, place));
  } else {
    conch_append_uint64(out, integer_at(scores, place));
  }
  conch_bytes_append_char(out, ':');
  conch_append_uint64(out, index);
  if (label.size) conch_bytes_append_char(out, ':');
  conch_bytes_append_text(out, label);
  length = (uint32_t)(out->size - start);
  if (!out->failed) memcpy(out->data + start - sizeof(length), &length, sizeof(length));
}

conch_status conch_classify(const conch_model *model, uint64_t classes, conch_response *response,
                            conch_column *output) {
  if (!is_real(output->type) &&
      (output->type < CONCH_TYPE_UINT8 || output->type > CONCH_TYPE_INT64)) {
    return conch_invalid("class result not available for output '%.*s' of type %s",
                         CONCH_SHOW(output->name), conch_dtype_name(output->type));
  }
  const conch_model_config *config = conch_model_get_config(model);
  size_t number = (size_t)(conch_config_find_output(config, output->name) - config->output);
  bool batched = config->max_batch_size > 0;
  size_t rows = batched ? (size_t)conch_column_entries(output) : 1;
  size_t width = rows ? output->size / conch_dtype_size(output->type) / rows : 0;
  size_t kept = CONCH_MIN(classes, width);
  if (rows * kept > MOST_CLASSES) {
    return conch_invalid("output '%.*s' would have %zu classes, and the limit is %d",
                         CONCH_SHOW(output->name), rows * kept, MOST_CLASSES);
  }
  candidate *candidates = CONCH_ARENA_NEW(&response->arena, candidate, kept);
  int64_t *shape = conch_arena_copy(&response->arena, (int64_t[]){(int64_t)rows, (int64_t)kept},
                                    2 * sizeof(*shape));
  if (!candidates || !shape) return conch_out_of_memory();

  conch_bytes strings = {0};
  for (size_t row = 0; row < rows; row++) {
    choose_best(output, row * width, width, kept, candidates);
    for (size_t i = 0; i < kept; i++) {
      size_t index = candidates[i].index;
      append_class(output, row * width + index, index, conch_model_get_label(model, number, index),
                   &strings);
    }
  }
  conch_column result = {output->name, CONCH_TYPE_BYTES, 1 + batched, shape + !batched,
                         .size = strings.size};
  if (!strings.failed) result.data = conch_arena_copy(&response->arena, strings.data, strings.size);
  conch_bytes_clear(&strings);
  if (!result.data) return conch_out_of_memory();
  conch_buffer_release(output->buffer);
  *output = result;
  return CONCH_OK;
}
