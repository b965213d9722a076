// What a cell's text means: a number as people write them, or one of the ways to say "missing".
//
// "1,234" is either a fraction or a thousand and more. Such a cell is read only when the file's
// notation settles which.
#pragma once

#include "base/status.h"
#include "tensor/dtype.h"

typedef struct conch_notation {
  char decimal;  // '.' or ','; 0 if unknown
  bool grouped;  // the other mark is known to group thousands
} conch_notation;

typedef enum conch_cell_kind {
  CONCH_CELL_MISSING,
  CONCH_CELL_NUMBER,
  CONCH_CELL_GARBLED,  // starts like a number, or is a spreadsheet's error such as #DIV/0!
  CONCH_CELL_WORD,
} conch_cell_kind;

// `out_notation` is what the cell proves about its file, often nothing.
conch_cell_kind conch_cell_classify(conch_text cell, conch_notation *out_notation);

// Missing values become NaN. `type` is not BYTES. Errors quote the cell.
conch_status conch_cell_read(conch_text cell, conch_notation notation, conch_dtype type,
                             void *out_element);
