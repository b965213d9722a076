// Each node works on a chunk of objects at once, which spreads the cost of walking the tree. A
// condition narrows the chunk's list of rows, so what follows an `and` sees only the survivors.
#include "backends/trigger/evaluate.h"

#include "device/dialect/math.h"

enum { CHUNK = 256 };

typedef const conch_expression *tree;

typedef struct scope {
  conch_event *event;
  uint32_t length;  // of the collection's tensors
  const struct scope *outer;
  uint32_t outer_row;
} scope;

static void evaluate(const scope *in, tree node, const uint32_t *rows, size_t count, double *out);
static size_t narrow(const scope *in, tree condition, uint32_t *rows, size_t count);

static void fill(double *out, size_t count, double value) {
  for (size_t i = 0; i < count; i++) out[i] = value;
}

static void gather(const void *values, conch_dtype type, size_t first, size_t stride,
                   const uint32_t *rows, size_t count, double *out) {
#define GATHER(name, T)                                               \
  case CONCH_TYPE_##name:                                             \
    for (size_t i = 0; i < count; i++)                                \
      out[i] = (double)((const T *)values)[first + rows[i] * stride]; \
    break;
  switch (type) {
    GATHER(FP32, float)
    GATHER(FP64, double)
    GATHER(BOOL, uint8_t)
    GATHER(UINT8, uint8_t)
    GATHER(UINT16, uint16_t)
    GATHER(UINT32, uint32_t)
    GATHER(UINT64, uint64_t)
    GATHER(INT8, int8_t)
    GATHER(INT16, int16_t)
    GATHER(INT32, int32_t)
    GATHER(INT64, int64_t)
  default: fill(out, count, NAN_F64);
  }
}

double conch_number_at(const void *values, conch_dtype type, size_t index) {
  double number;
  gather(values, type, index, 0, &(uint32_t){0}, 1, &number);
  return number;
}

static void read_product(const scope *in, tree node, const uint32_t *rows, size_t count,
                         double *out) {
  const conch_event_tensor *tensor = &node->product->tensor;
  const conch_share *share = &in->event->shares[node->product->index];
  if (share->rows != (tensor->per_event ? 1 : in->length)) {
    in->event->broken = true;
    fill(out, count, 0);
  } else {
    gather(share->values, tensor->type, node->element, tensor->per_event ? 0 : share->width, rows,
           count, out);
  }
}

static void *allocate(conch_event *event, size_t size) {
  void *memory = conch_arena_alloc(event->arena, size);
  event->out_of_memory |= !memory;
  return memory;
}

// A memo remembers a failure too, for every later user. This starts its work.
static bool set_failure_aside(conch_event *event) {
  bool broken = event->broken;
  event->broken = false;
  return broken;
}

static void conclude(conch_event *event, conch_memo *memo, bool was_broken) {
  memo->known = true;
  memo->broken |= event->broken;
  event->broken = was_broken;
}

double conch_event_value(conch_event *event, const conch_definition *definition) {
  conch_memo *memo = &event->memos[definition->index];
  if (!memo->known) {
    bool was_broken = set_failure_aside(event);
    conch_event_evaluate(event, definition->expression, NULL, &memo->value);
    conclude(event, memo, was_broken);
  }
  event->broken |= memo->broken;
  return memo->value;
}

static void read_field(const scope *in, const conch_definition *field, const uint32_t *rows,
                       size_t count, double *out) {
  conch_event *event = in->event;
  conch_memo *memo = &event->memos[field->index];
  if (!memo->values && (memo->values = allocate(event, in->length * (sizeof(double) + 1))))
    memset(memo->values + in->length, 0, in->length);
  if (!memo->values) {
    fill(out, count, 0);
    return;
  }
  uint8_t *known = (uint8_t *)(memo->values + in->length);
  uint32_t missing[CHUNK];
  size_t missing_count = 0;
  for (size_t i = 0; i < count; i++) {
    missing[missing_count] = rows[i];
    missing_count += !known[rows[i]];
    known[rows[i]] = true;
  }
  bool was_broken = set_failure_aside(event);
  evaluate(&(scope){event, in->length}, field->expression, missing, missing_count, out);
  conclude(event, memo, was_broken);
  event->broken |= memo->broken;
  for (size_t i = 0; i < missing_count; i++) memo->values[missing[i]] = out[i];
  for (size_t i = 0; i < count; i++) out[i] = memo->values[rows[i]];
}

// Collections.

static scope scope_of(conch_event *event, const conch_collection *collection) {
  return (scope){event, event->shares[collection->measure->index].rows};
}

// Copies the next of `all`, or of all rows if that is NULL, and returns their count.
static size_t take_chunk(const uint32_t *all, size_t first, size_t count, uint32_t *out_rows) {
  count = CONCH_MIN(count - first, CHUNK);
  if (all) {
    memcpy(out_rows, all + first, count * sizeof(*all));
  } else {
    for (uint32_t i = 0; i < count; i++) out_rows[i] = (uint32_t)first + i;
  }
  return count;
}

static void select_objects(conch_event *event, const conch_definition *selection,
                           conch_memo *memo) {
  const uint32_t *all;
  uint32_t count = conch_event_objects(event, &selection->source, &all);
  scope in = scope_of(event, &selection->source);
  memo->rows = allocate(event, count * sizeof(uint32_t));
  for (size_t first = 0; memo->rows && first < count; first += CHUNK) {
    uint32_t *rows = memo->rows + memo->count;
    memo->count +=
        (uint32_t)narrow(&in, selection->expression, rows, take_chunk(all, first, count, rows));
  }
}

uint32_t conch_event_objects(conch_event *event, const conch_collection *collection,
                             const uint32_t **out_rows) {
  *out_rows = NULL;
  if (!collection->selection) return scope_of(event, collection).length;
  conch_memo *memo = &event->memos[collection->selection->index];
  if (!memo->known) {
    bool was_broken = set_failure_aside(event);
    select_objects(event, collection->selection, memo);
    conclude(event, memo, was_broken);
  }
  event->broken |= memo->broken;
  *out_rows = memo->rows;
  return memo->count;
}

static double reduce(conch_operation operation, double result, const double *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    result = operation == CONCH_OP_SUM       ? result + values[i]
             : operation == CONCH_OP_MAXIMUM ? max_f64(values[i], result)
                                             : min_f64(values[i], result);
  }
  return result;
}

static double aggregate(const scope *outer, uint32_t outer_row, tree node) {
  conch_operation operation = node->operation;
  const uint32_t *all;
  uint32_t count = conch_event_objects(outer->event, &node->collection, &all);
  if (operation == CONCH_OP_COUNT && !node->b) return count;
  scope in = scope_of(outer->event, &node->collection);
  in.outer = outer;
  in.outer_row = outer_row;
  double result = operation == CONCH_OP_MAXIMUM   ? -INFINITY_F64
                  : operation == CONCH_OP_MINIMUM ? INFINITY_F64
                  : operation == CONCH_OP_FIRST   ? NAN_F64
                                                  : 0;
  for (size_t first = 0; first < count; first += CHUNK) {
    uint32_t rows[CHUNK];
    double values[CHUNK];
    size_t kept = take_chunk(all, first, count, rows);
    if (node->b) kept = narrow(&in, node->b, rows, kept);
    if (operation == CONCH_OP_COUNT) {
      result += (double)kept;
    } else if (operation != CONCH_OP_FIRST) {
      evaluate(&in, node->a, rows, kept, values);
      result = reduce(operation, result, values, kept);
    } else if (kept) {
      evaluate(&in, node->a, rows, 1, &result);
      break;
    }
  }
  return result;
}

// Operators.

// Unlike the dialect's, it takes a negative base to a whole power, and squares exactly.
static double power(double x, double y) {
  if (y == 2) return x * x;
  if (x >= 0 || floor_f64(y) != y) return pow_f64(x, y);
  return floor_f64(y / 2) == y / 2 ? pow_f64(-x, y) : -pow_f64(-x, y);
}

static bool has_bit(double number, double bit) {
  if (!(number > -0x1p63 && number < 0x1p64 && bit >= 0 && bit < 64)) return false;
  return (number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number) >> (int)bit & 1;
}

static void operate(const scope *in, tree node, const uint32_t *rows, size_t count, double *a) {
  double b[CHUNK];
  evaluate(in, node->a, rows, count, a);
  evaluate(in, node->b, rows, count, b);
#define OPERATE(name, result)                           \
  case CONCH_OP_##name:                                 \
    for (size_t i = 0; i < count; i++) a[i] = (result); \
    break;
  switch (node->operation) {
    OPERATE(ADD, a[i] + b[i])
    OPERATE(SUBTRACT, a[i] - b[i])
    OPERATE(MULTIPLY, a[i] * b[i])
    OPERATE(DIVIDE, a[i] / b[i])
    OPERATE(POWER, power(a[i], b[i]))
    OPERATE(LESSER, a[i] != a[i] ? b[i] : min_f64(b[i], a[i]))
    OPERATE(GREATER, a[i] != a[i] ? b[i] : max_f64(b[i], a[i]))
    OPERATE(BELOW, a[i] < b[i])
    OPERATE(AT_MOST, a[i] <= b[i])
    OPERATE(EQUAL, a[i] == b[i])
    OPERATE(UNEQUAL, a[i] != b[i])
    OPERATE(BIT, has_bit(a[i], b[i]))
  default: break;
  }
}

// The analyser loses count of the rows across the recursion.
// NOLINTBEGIN(clang-analyzer-core.*)

// The second operand sees only the objects that the first leaves undecided.
static void connect(const scope *in, tree node, const uint32_t *rows, size_t count, double *out) {
  double undecided = node->operation == CONCH_OP_AND, second[CHUNK];
  uint32_t open_rows[CHUNK];
  size_t open_count = 0;
  evaluate(in, node->a, rows, count, out);
  for (size_t i = 0; i < count; i++) {
    open_rows[open_count] = rows[i];
    open_count += out[i] == undecided;
  }
  evaluate(in, node->b, open_rows, open_count, second);
  for (size_t i = 0, next = 0; next < open_count; i++) {
    if (out[i] == undecided) out[i] = second[next++];
  }
}

static void evaluate(const scope *in, tree node, const uint32_t *rows, size_t count, double *out) {
  if (!count) return;
  if (node->same_for_all && count > 1) {
    evaluate(in, node, rows, 1, out);
    fill(out, count, out[0]);
    return;
  }
  switch (node->operation) {
  case CONCH_OP_CONSTANT: *out = node->constant; break;
  case CONCH_OP_PRODUCT: read_product(in, node, rows, count, out); break;
  case CONCH_OP_FIELD: read_field(in, node->definition, rows, count, out); break;
  case CONCH_OP_VALUE: *out = conch_event_value(in->event, node->definition); break;
  case CONCH_OP_OUTER:
    if (!in->outer) __builtin_unreachable();  // the parser makes one only within an aggregate
    evaluate(in->outer, node->a, &in->outer_row, 1, out);
    break;
  case CONCH_OP_FUNCTION:
    evaluate(in, node->a, rows, count, out);
    node->function(out, count);
    break;
  case CONCH_OP_COUNT:
  case CONCH_OP_SUM:
  case CONCH_OP_MAXIMUM:
  case CONCH_OP_MINIMUM:
  case CONCH_OP_FIRST:
    for (size_t i = 0; i < count; i++) out[i] = aggregate(in, rows[i], node);
    break;
  case CONCH_OP_AND:
  case CONCH_OP_OR: connect(in, node, rows, count, out); break;
  case CONCH_OP_NOT:
    evaluate(in, node->a, rows, count, out);
    for (size_t i = 0; i < count; i++) out[i] = 1 - out[i];
    break;
  case CONCH_OP_ANOTHER:
    for (size_t i = 0; i < count; i++) out[i] = rows[i] != in->outer_row;
    break;
  default: operate(in, node, rows, count, out);
  }
}

// NOLINTEND(clang-analyzer-core.*)

// A quantity's values if it is a plain FP32 field, as most are; else NULL.
static const float *plain_field(const scope *in, tree quantity) {
  if (quantity->operation != CONCH_OP_PRODUCT || quantity->same_for_all) return NULL;
  const conch_share *share = &in->event->shares[quantity->product->index];
  bool plain = quantity->product->tensor.type == CONCH_TYPE_FP32 && share->width == 1;
  return plain && share->rows == in->length ? (const float *)share->values : NULL;
}

// Nearly every cut is `x < bound` or `bound < x`, with one bound for all, so those take one pass.
static size_t narrow(const scope *in, tree condition, uint32_t *rows, size_t count) {
  if (!count) return 0;
  if (condition->operation == CONCH_OP_AND)
    return narrow(in, condition->b, rows, narrow(in, condition->a, rows, count));
  double values[CHUNK], sign = 1, bound = 0;
  tree quantity = condition;
  if (condition->operation == CONCH_OP_BELOW &&
      (condition->a->same_for_all || condition->b->same_for_all)) {
    bool rising = condition->a->same_for_all;
    quantity = rising ? condition->b : condition->a;
    evaluate(in, rising ? condition->a : condition->b, rows, 1, &bound);
    sign = rising ? 1 : -1;
    bound *= sign;
  }
  const float *field = plain_field(in, quantity);
  if (!field) evaluate(in, quantity, rows, count, values);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t row = rows[kept] = rows[i];
    kept += sign * (field ? field[row] : values[i]) > bound;
  }
  return kept;
}

void conch_event_evaluate(conch_event *event, const conch_expression *expression,
                          const conch_collection *collection, double *out_values) {
  const uint32_t *all = NULL;
  uint32_t count = collection ? conch_event_objects(event, collection, &all) : 1;
  scope in = collection ? scope_of(event, collection) : (scope){event, 1};
  for (size_t first = 0; first < count; first += CHUNK) {
    uint32_t rows[CHUNK];
    evaluate(&in, expression, rows, take_chunk(all, first, count, rows), out_values + first);
  }
}
