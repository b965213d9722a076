#include <stdatomic.h>

#include "backends/llm/stateful/checkpoint.h"
#include "base/memory.h"

enum {
  MOST_WORKERS = 8,
  PIECE_BYTES = 256 << 10,           // stays in the cache between reading and packing
  TRANSPOSED_PIECE_BYTES = 2 << 20,  // takes a read for each column, however few its rows
};

typedef struct buffer {
  char *data;
  size_t capacity;
} buffer;

typedef struct packer {
  buffer buffers[MOST_WORKERS];
  _Atomic(conch_status) status;
  // The matrix in hand.
  const conch_matrix *matrix;
  const conch_module_origin *origin;
  size_t row_bytes, piece_rows;
} packer;

static conch_status read_rows(const packer *self, size_t first, size_t count, char *data,
                              conch_matrix_source *out_source) {
  const conch_llm_tensor *tensor = self->origin->weight;
  first += self->origin->first_row;
  if (!self->origin->transposed) {
    *out_source = (conch_matrix_source){tensor->type, data, self->row_bytes, 0};
    return conch_llm_file_read(tensor->file, tensor->offset + first * self->row_bytes, data,
                               count * self->row_bytes);
  }
  size_t value = conch_weight_bytes(tensor->type, 1);
  *out_source = (conch_matrix_source){tensor->type, data, value, count * value};
  for (size_t column = 0; column < self->matrix->columns; column++) {
    CONCH_TRY(conch_llm_file_read(tensor->file,
                                  tensor->offset + (column * tensor->shape[1] + first) * value,
                                  data + column * count * value, count * value));
  }
  return CONCH_OK;
}

static conch_status pack_rows(const packer *self, size_t first, size_t count, buffer *room) {
  if (!CONCH_GROW(room->data, room->capacity, count * self->row_bytes))
    return conch_out_of_memory();
  conch_matrix_source source;
  CONCH_TRY(read_rows(self, first, count, room->data, &source));
  size_t head = self->origin->interleaved_head;
  if (!head) conch_matrix_fill(self->matrix, first, count, source);
  // A head's even rows become its first half, and its odd rows the second.
  source.row_stride *= 2;
  for (size_t row = 0; head && row < count; row += head) {
    for (size_t odd = 0; odd < 2; odd++) {
      source.data = room->data + (row + odd) * self->row_bytes;
      conch_matrix_fill(self->matrix, first + row + odd * head / 2, head / 2, source);
    }
  }
  return CONCH_OK;
}

static void pack_piece(void *context, size_t piece, size_t worker) {
  packer *self = context;
  if (atomic_load(&self->status)) return;
  size_t first = piece * self->piece_rows;
  size_t count = CONCH_MIN(self->piece_rows, self->matrix->rows - first);
  conch_status status = pack_rows(self, first, count, &self->buffers[worker]), none = CONCH_OK;
  if (status && !atomic_compare_exchange_strong(&self->status, &none, status)) {
    conch_status_free(status);
  }
}

static conch_status pack_matrix(packer *self, const conch_matrix *matrix, conch_pool *pool) {
  const conch_module_origin *origin = self->origin;
  size_t unit = origin->interleaved_head ? origin->interleaved_head : CONCH_MATRIX_TILE_ROWS;
  size_t bytes = origin->transposed ? TRANSPOSED_PIECE_BYTES : PIECE_BYTES;
  self->matrix = matrix;
  self->row_bytes = conch_weight_bytes(origin->weight->type, matrix->columns);
  self->piece_rows = unit * CONCH_MAX(bytes / (unit * self->row_bytes), (size_t)1);
  conch_pool_for(pool, (matrix->rows - 1) / self->piece_rows + 1, MOST_WORKERS, pack_piece, self);
  return atomic_load(&self->status);
}

static conch_status read_vector(packer *self, const conch_llm_tensor *tensor, size_t count,
                                float *out) {
  // The floats come first, and the file's bytes after them.
  buffer *room = &self->buffers[0];
  size_t float_bytes = tensor->shape[0] * sizeof(float);
  if (!CONCH_GROW(room->data, room->capacity, float_bytes + tensor->size)) {
    return conch_out_of_memory();
  }
  CONCH_TRY(
      conch_llm_file_read(tensor->file, tensor->offset, room->data + float_bytes, tensor->size));
  float *values = (float *)(void *)room->data;
  conch_weight_to_floats(tensor->type, room->data + float_bytes, tensor->shape[0], values);
  size_t head = self->origin->interleaved_head;
  for (size_t i = 0; i < count; i++) {
    size_t place = head ? i - i % head + i % head / 2 + i % 2 * (head / 2) : i;
    out[place] = values[self->origin->first_row + i];
  }
  return CONCH_OK;
}

static conch_status pack_module(packer *self, const conch_module *module, size_t rows,
                                conch_pool *pool) {
  if (module->matrix.packed) CONCH_TRY(pack_matrix(self, &module->matrix, pool));
  if (module->factors) CONCH_TRY(read_vector(self, self->origin->weight, rows, module->factors));
  return module->bias ? read_vector(self, self->origin->bias, rows, module->bias) : CONCH_OK;
}

conch_status conch_checkpoint_pack(const conch_weights *weights, const conch_module_origin *origins,
                                   conch_pool *pool) {
  packer self = {0};
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < weights->count && !status; i++) {
    self.origin = &origins[i];
    status = pack_module(&self, &weights->modules[i], conch_weights_rule(weights, i).rows, pool);
  }
  for (size_t i = 0; i < MOST_WORKERS; i++) conch_free(self.buffers[i].data);
  return status;
}
