// An item's key is, for each input, whether it was given and then its padded shape:
//
//   | 1 | 20 23 | 1 | 11 2 | 0 | 0 |      two inputs of rank 2, and an optional one left out
//
// Items with equal keys can travel together.
#include "client/plan.h"

enum {
  LARGEST_PART = 32 << 20,  // in bytes of input, unless one item is larger: half of HTTP's limit
  MOST_SPLITS = 256,        // in search of a batch's bad items
};

typedef struct planner {
  conch_batch *batch;
  conch_arena *arena;
  size_t key_length;
  int64_t *keys;
  bool alike;  // there is one key, for all items
} planner;

static int64_t *key_of(const planner *self, size_t item) {
  return self->keys + (self->alike ? 0 : item * self->key_length);
}

static conch_status write_key(const conch_batch *batch, size_t item, int64_t *key) {
  const conch_client *client = batch->client;
  for (size_t i = 0; i < client->input_count; key += 1 + client->inputs[i++].rank) {
    const conch_signature *input = &client->inputs[i];
    const int64_t *shape = conch_batch_get(batch, i, item).shape;
    if (!shape && input->optional) continue;
    if (!shape) return conch_invalid("item %zu: input '%s' is missing", item, input->name.data);
    key[0] = 1;
    for (size_t axis = 0; axis < input->rank; axis++) {
      int64_t least = input->shape[axis] < 0 ? batch->inputs[i].minimum_length : 0;
      key[1 + axis] = CONCH_MAX(shape[axis], least);
    }
  }
  return CONCH_OK;
}

static void pad_to_longest(planner *self) {
  const conch_client *client = self->batch->client;
  size_t size = self->batch->size;
  for (size_t i = 0, start = 0; i < client->input_count; start += 1 + client->inputs[i++].rank) {
    for (size_t at = start + 1; at <= start + client->inputs[i].rank; at++) {
      int64_t longest = 0;
      for (size_t k = 0; k < size; k++) longest = CONCH_MAX(longest, key_of(self, k)[at]);
      for (size_t k = 0; k < size; k++) key_of(self, k)[at] = longest;
    }
  }
}

static conch_status write_keys(planner *self) {
  const conch_batch *batch = self->batch;
  self->alike = true;
  for (size_t i = 0; i < batch->client->input_count; i++) {
    self->key_length += 1 + batch->client->inputs[i].rank;
    self->alike &= !batch->inputs[i].items;
  }
  size_t count = self->alike ? 1 : batch->size;
  self->keys = conch_arena_calloc(self->arena, count, self->key_length * sizeof(int64_t));
  if (!self->keys) return conch_out_of_memory();
  for (size_t item = 0; item < count; item++) CONCH_TRY(write_key(batch, item, key_of(self, item)));
  if (batch->mode == CONCH_BATCH_RECTANGULAR && !self->alike) pad_to_longest(self);
  return CONCH_OK;
}

static bool same_key(const planner *self, size_t a, size_t b) {
  return self->alike ||
         memcmp(key_of(self, a), key_of(self, b), self->key_length * sizeof(int64_t)) == 0;
}

// The first item with the same key. A slot of the table holds an item's number plus 1.
static size_t find_leader(const planner *self, size_t item, size_t *table, int bits) {
  uint64_t hash = 0;
  for (size_t at = 0; at < self->key_length; at++) {
    hash = (hash ^ (uint64_t)key_of(self, item)[at]) * 0x9e3779b97f4a7c15u;
  }
  for (size_t slot = hash >> (64 - bits);; slot = (slot + 1) & (((size_t)1 << bits) - 1)) {
    if (!table[slot]) table[slot] = item + 1;
    if (same_key(self, table[slot] - 1, item)) return table[slot] - 1;
  }
}

// A counting sort by leader, so groups come in the order of their first items, and keep their own.
static conch_status group_items(planner *self) {
  conch_batch *batch = self->batch;
  size_t size = batch->size;
  int bits = 65 - __builtin_clzll(size);
  size_t *table = CONCH_ARENA_NEW(self->arena, size_t, (size_t)1 << bits);
  size_t *next = CONCH_ARENA_NEW(self->arena, size_t, size + 1);
  size_t *order = CONCH_ARENA_NEW(self->arena, size_t, size);
  size_t *place = CONCH_ARENA_NEW(self->arena, size_t, size);
  if (!table || !next || !order || !place) return conch_out_of_memory();
  for (size_t item = 0; item < size; item++) {
    place[item] = find_leader(self, item, table, bits);
    next[place[item] + 1]++;
  }
  for (size_t leader = 1; leader < size; leader++) next[leader] += next[leader - 1];
  for (size_t item = 0; item < size; item++) {
    place[item] = next[place[item]]++;
    order[place[item]] = item;
  }
  batch->order = order;
  batch->place = place;
  return CONCH_OK;
}

static size_t most_items(const conch_batch *batch) {
  bool alone = !batch->client->batched || batch->mode == CONCH_BATCH_RAGGED ||
               (batch->mode == CONCH_BATCH_AUTOMATIC && batch->client->answers_raggedly);
  return alone ? 1 : (size_t)batch->client->config->max_batch_size;
}

static size_t bytes_of(const conch_batch *batch, size_t item) {
  size_t bytes = 0;
  for (size_t i = 0; i < batch->client->input_count; i++) {
    bytes += conch_batch_get(batch, i, item).size;
  }
  return bytes;
}

static size_t count_part(const planner *self, size_t first) {
  const conch_batch *batch = self->batch;
  size_t most = CONCH_MIN(most_items(batch), batch->size - first), count = 1;
  size_t leader = conch_batch_item_at(batch, first), bytes = bytes_of(batch, leader);
  if (self->alike) return CONCH_MIN(most, CONCH_MAX(LARGEST_PART / CONCH_MAX(bytes, 1), 1));
  for (; count < most; count++) {
    size_t item = conch_batch_item_at(batch, first + count);
    bytes += bytes_of(batch, item);
    if (bytes > LARGEST_PART || !same_key(self, leader, item)) break;
  }
  return count;
}

conch_status conch_plan_batch(conch_batch *batch) {
  if (!batch->size) return CONCH_OK;
  planner self = {batch, &batch->results.arena};
  CONCH_TRY(write_keys(&self));
  if (!self.alike && most_items(batch) > 1) CONCH_TRY(group_items(&self));
  conch_part **part_at = CONCH_ARENA_NEW(self.arena, conch_part *, batch->size);
  if (!part_at) return conch_out_of_memory();
  for (size_t first = 0; first < batch->size;) {
    conch_part *part = conch_arena_alloc(self.arena, sizeof(*part));
    if (!part) return conch_out_of_memory();
    *part = (conch_part){.batch = batch,
                         .first = first,
                         .count = count_part(&self, first),
                         .shapes = key_of(&self, conch_batch_item_at(batch, first))};
    while (first < part->first + part->count) part_at[first++] = part;
  }
  batch->part_at = part_at;
  batch->splits_left = MOST_SPLITS;
  return CONCH_OK;
}

conch_part *conch_part_split(conch_part *part) {
  conch_batch *batch = part->batch;
  conch_part *second = conch_arena_alloc(&batch->results.arena, sizeof(*second));
  if (!second) return NULL;
  size_t kept = part->count / 2;
  *second = (conch_part){.batch = batch,
                         .first = part->first + kept,
                         .count = part->count - kept,
                         .shapes = part->shapes,
                         .by_socket = part->by_socket};
  part->count = kept;
  part->inputs = NULL;
  for (size_t i = 0; i < second->count; i++) batch->part_at[second->first + i] = second;
  return second;
}

// An empty string is a length of zero, so all padding is zero bytes.
static size_t padding_unit(conch_dtype type) {
  return type == CONCH_TYPE_BYTES ? sizeof(uint32_t) : conch_dtype_size(type);
}

// Copies an array of `shape` from the start of `values` into one of `padded`, and returns its end.
static char *copy_padded(char *to, conch_text *values, conch_dtype type, const int64_t *shape,
                         const int64_t *padded, size_t rank) {
  size_t padding = (size_t)(padded[0] - shape[0]) * padding_unit(type);
  for (size_t axis = 1; axis < rank; axis++) padding *= (size_t)padded[axis];
  if (rank > 1) {
    for (int64_t i = 0; i < shape[0]; i++) {
      to = copy_padded(to, values, type, shape + 1, padded + 1, rank - 1);
    }
  } else if (shape[0]) {
    conch_text element, row = *values;
    if (type == CONCH_TYPE_BYTES) {
      for (int64_t i = 0; i < shape[0]; i++) conch_bytes_element_next(values, &element);
    } else {
      size_t size = (size_t)shape[0] * conch_dtype_size(type);
      *values = (conch_text){row.data + size, row.size - size};
    }
    to = mempcpy(to, row.data, row.size - values->size);
  }
  return (char *)memset(to, 0, padding) + padding;
}

static conch_item item_of(const conch_part *part, size_t input, size_t row) {
  return conch_batch_get(part->batch, input, conch_batch_item_at(part->batch, part->first + row));
}

// Gives the column its size, and its values too if the items can be used where they lie.
static conch_status measure(const conch_part *part, size_t input, const int64_t *padded,
                            conch_column *column) {
  size_t rank = part->batch->client->inputs[input].rank;
  int64_t total, each, own;
  if (!conch_shape_count(column->shape, column->rank, &total)) {
    return conch_invalid("input '%s' has too many elements once it is padded", column->name.data);
  }
  each = total / (int64_t)part->count;
  conch_item first = item_of(part, input, 0);
  bool alike = !part->batch->inputs[input].items && !part->batch->order, in_place = true;
  for (size_t row = 0; row < (alike ? 1 : part->count); row++) {
    conch_item item = item_of(part, input, row);
    conch_shape_count(item.shape, rank, &own);
    in_place &= memcmp(item.shape, padded, rank * sizeof(*padded)) == 0 &&
                (uintptr_t)item.data == (uintptr_t)first.data + column->size;
    column->size += item.size + (size_t)(each - own) * padding_unit(column->type);
  }
  if (alike) column->size *= part->count;
  if (in_place) column->data = first.data;
  return CONCH_OK;
}

static conch_status gather(const conch_part *part, size_t input, const int64_t *padded,
                           conch_column *column) {
  conch_batch *batch = part->batch;
  size_t rank = batch->client->inputs[input].rank;
  CONCH_TRY(conch_gpu_room_fetch(&batch->gpu_inputs[input]));
  char *end = column->data = conch_store_take(&batch->results, batch->client, column->size);
  if (!end) return conch_out_of_memory();
  for (size_t row = 0; column->size && row < part->count; row++) {
    conch_item item = item_of(part, input, row);
    conch_text values = {item.data, item.size};
    end = memcmp(item.shape, padded, rank * sizeof(*padded)) == 0
              ? mempcpy(end, item.data, item.size)
              : copy_padded(end, &values, column->type, item.shape, padded, rank);
  }
  return CONCH_OK;
}

conch_status conch_part_assemble(conch_part *part) {
  if (part->inputs) return CONCH_OK;
  const conch_client *client = part->batch->client;
  conch_arena *arena = &part->batch->results.arena;
  conch_column *columns = conch_arena_alloc(arena, client->input_count * sizeof(*columns));
  if (!columns) return conch_out_of_memory();
  const int64_t *key = part->shapes;
  part->input_count = 0;
  for (size_t i = 0; i < client->input_count; key += 1 + client->inputs[i++].rank) {
    if (!key[0]) continue;
    const conch_signature *input = &client->inputs[i];
    int64_t *shape = conch_arena_copy(arena, key, (1 + input->rank) * sizeof(*key));
    if (!shape) return conch_out_of_memory();
    shape[0] = (int64_t)part->count;
    conch_column *column = &columns[part->input_count++];
    *column = (conch_column){input->name, input->type, input->rank + client->batched,
                             shape + !client->batched};
    CONCH_TRY(measure(part, i, key + 1, column));
    if (!column->data) CONCH_TRY(gather(part, i, key + 1, column));
  }
  part->inputs = columns;
  return CONCH_OK;
}
