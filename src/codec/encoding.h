// Text files as editors and spreadsheets save them, turned into UTF-8 without a byte order mark.
// Line ends are left alone.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

typedef enum conch_encoding {
  CONCH_ENCODING_UTF8,  // any bytes that are not UTF-8 are read as Windows-1252, Windows' "ANSI"
  CONCH_ENCODING_UTF16_LE,
  CONCH_ENCODING_UTF16_BE,
  CONCH_ENCODING_UTF32_LE,
  CONCH_ENCODING_UTF32_BE,
} conch_encoding;

// A whole file. The result points into `file` if that needs no conversion, and else into `arena`.
conch_status conch_encoding_to_utf8(conch_text file, conch_arena *arena, conch_text *out_text);

// For streams. Judges by the first four bytes, and removes a byte order mark from `head`. UTF-16
// that starts with two ASCII characters needs no mark.
conch_encoding conch_encoding_detect(conch_text *head);
// Appends `input` as UTF-8. Unless it is the `last`, a character that may be cut short (at most
// three bytes) stays in `input`, to be given again with what follows.
conch_status conch_encoding_convert(conch_encoding encoding, conch_text *input, bool last,
                                    conch_bytes *out);
