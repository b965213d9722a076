// Rows into and out of a packed matrix.
#include <string.h>

#include "backends/llm/matrix/block.h"

enum { TILE_ROWS = CONCH_MATRIX_TILE_ROWS, STRETCH = CONCH_BLOCK_MOST_VALUES };

static void copy_floats(size_t size, size_t count, const uint8_t *from, size_t from_stride,
                        uint8_t *to, size_t to_stride) {
  if (size == 2) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * from_stride, 2);
  } else {
    for (size_t i = 0; i < count; i++) memcpy(to + i * to_stride, from + i * from_stride, 4);
  }
}

// At most STRETCH values; `stride` matters only to floats.
static void read_floats(conch_weight_type type, const uint8_t *from, size_t stride, size_t count,
                        float *out) {
  uint8_t gathered[STRETCH * sizeof(float)];
  size_t size = conch_weight_bytes(type, 1);
  if (size && size != stride) {
    copy_floats(size, count, from, stride, gathered, size);
    from = gathered;
  }
  conch_weight_to_floats(type, from, count, out);
}

// Where a row's values from `column` on lie; for a quantised type, the tile's block.
static uint8_t *place_of(const conch_matrix *matrix, size_t row, size_t column) {
  return conch_matrix_tile(matrix, row / TILE_ROWS) +
         TILE_ROWS * conch_weight_bytes(matrix->type, column) +
         row % TILE_ROWS * conch_weight_bytes(matrix->type, 1);
}

static void fill_stretch(const conch_matrix *matrix, size_t row, size_t column,
                         conch_weight_type source_type, const uint8_t *from, size_t stride) {
  conch_weight_type type = matrix->type;
  size_t count = CONCH_MIN(STRETCH, matrix->columns - column);
  size_t values = conch_weight_block_values(type), size = conch_weight_bytes(type, values);
  uint8_t *to = place_of(matrix, row, column);
  float floats[STRETCH];
  if (source_type != type) {
    read_floats(source_type, from, stride, count, floats);
    from = (const uint8_t *)floats;
    stride = sizeof(float);
  }
  if (values == 1) {
    copy_floats(size, count, from, stride, to, TILE_ROWS * size);
    return;
  }
  conch_weight_block block;
  for (size_t i = 0; i < count / values; i++) {
    if (source_type == type) {
      conch_weight_block_from_file(type, from + i * size, &block);
    } else {
      conch_weight_block_from_floats(type, floats + i * values, &block);
    }
    conch_weight_block_pack(type, &block, to + i * TILE_ROWS * size, row % TILE_ROWS);
  }
}

// Padding is cleared with the row before it, so that the packed bytes depend only on the weights.
static void clear_padding_after(const conch_matrix *matrix, size_t row) {
  static const uint8_t zeros[STRETCH * sizeof(float)];
  size_t end = row + 1 == matrix->rows ? matrix->tiles * TILE_ROWS : row + 1;
  for (row++; row < end; row++) {
    for (size_t column = 0; column < matrix->columns; column += STRETCH) {
      fill_stretch(matrix, row, column, matrix->type, zeros, 0);
    }
  }
  if (end % TILE_ROWS) return;
  uint8_t *gap = place_of(matrix, end - TILE_ROWS, matrix->columns);
  memset(gap, 0, conch_matrix_tile(matrix, end / TILE_ROWS) - gap);
}

void conch_matrix_fill(const conch_matrix *matrix, size_t first_row, size_t count,
                       conch_matrix_source source) {
  size_t stride = source.column_stride ? source.column_stride : conch_weight_bytes(source.type, 1);
  size_t step = stride ? stride * STRETCH : conch_weight_bytes(source.type, STRETCH);
  // A stretch of a tile's worth of rows stays in the cache, also when the source is transposed.
  for (size_t first = 0; first < count; first += TILE_ROWS) {
    size_t end = CONCH_MIN(first + TILE_ROWS, count);
    for (size_t column = 0, at = 0; column < matrix->columns; column += STRETCH, at += step) {
      for (size_t row = first; row < end; row++) {
        const uint8_t *from = (const uint8_t *)source.data + row * source.row_stride + at;
        fill_stretch(matrix, first_row + row, column, source.type, from, stride);
      }
    }
    for (size_t row = first; row < end; row++) clear_padding_after(matrix, first_row + row);
  }
}

void conch_matrix_read_row(const conch_matrix *matrix, size_t row, float *out) {
  conch_weight_type type = matrix->type;
  size_t values = conch_weight_block_values(type);
  conch_weight_block block;
  for (size_t column = 0; column < matrix->columns; column += values == 1 ? STRETCH : values) {
    const uint8_t *from = place_of(matrix, row, column);
    if (values == 1) {
      size_t count = CONCH_MIN(STRETCH, matrix->columns - column);
      read_floats(type, from, conch_weight_bytes(type, TILE_ROWS), count, out + column);
    } else {
      conch_weight_block_unpack(type, from, row % TILE_ROWS, &block);
      conch_weight_block_to_floats(type, &block, out + column);
    }
  }
}
