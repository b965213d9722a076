// matrix_tool SOURCE_TYPE TYPE ROWS COLUMNS TOKENS TRANSPOSED, with types as GGUF numbers them.
// Reads a file's rows and the tokens' activations. Writes, as floats, the source's values, the
// packed rows read back, and each token's product.
#include <stdio.h>
#include <stdlib.h>

#include "backends/llm/matrix/matrix.h"

enum { ROOM = 1 << 20 };

static _Alignas(CONCH_MATRIX_ALIGNMENT) char file[ROOM], packed[ROOM], input[ROOM];
static float floats[ROOM];

int main(int count, char **words) {
  if (count != 7) return 2;
  conch_weight_type types[2];
  for (int i = 0; i < 2; i++) {
    conch_status status = conch_weight_type_from_gguf(atoi(words[1 + i]), &types[i]);
    if (!status) continue;
    fputs(conch_status_message(status), stderr);
    conch_status_free(status);
    return 2;
  }
  size_t rows = atoi(words[3]), columns = atoi(words[4]), tokens = atoi(words[5]);
  conch_matrix_source source = {types[0], file + 1, conch_weight_bytes(types[0], columns)};
  if (fread(file + 1, source.row_stride, rows, stdin) != rows) return 2;
  if (atoi(words[6])) {
    source.row_stride = conch_weight_bytes(source.type, 1);
    source.column_stride = rows * source.row_stride;
  }
  conch_weight_to_floats(source.type, source.data, rows * columns, floats);
  fwrite(floats, sizeof *floats, rows * columns, stdout);

  conch_matrix matrix = conch_matrix_plan(types[1], rows, columns, CONCH_CPU_PLAIN);
  matrix.packed = packed;
  conch_matrix_fill(&matrix, 0, rows, source);
  for (size_t row = 0; row < rows; row++) {
    conch_matrix_read_row(&matrix, row, floats);
    fwrite(floats, sizeof *floats, columns, stdout);
  }
  while (tokens--) {
    if (fread(floats, sizeof *floats, columns, stdin) != columns) return 2;
    conch_matrix_prepare(&matrix, floats, input);
    conch_matrix_multiply(&matrix, 0, matrix.tiles, input, 1, floats, 0);
    fwrite(floats, sizeof *floats, rows, stdout);
  }
  return 0;
}
