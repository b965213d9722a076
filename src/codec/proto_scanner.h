// The words, numbers and strings of protobuf's text format. For proto_text.c.
#pragma once

#include "codec/proto.h"

typedef struct conch_proto_scanner {
  const char *at, *end, *start;
  conch_arena *arena;
} conch_proto_scanner;

// Passes white space and comments, and returns the next character, or -1 at the end.
int conch_scanner_look(conch_proto_scanner *scanner);
// Takes the next character if it is `c`.
bool conch_scanner_take(conch_proto_scanner *scanner, char c);
// The next name or unsigned number, without taking it. Empty if something else is next.
conch_text conch_scanner_word(conch_proto_scanner *scanner);

// An error that starts with the line and column of `at`.
CONCH_FAILURE CONCH_PRINTF(3, 4) conch_status
    conch_scanner_fail(const conch_proto_scanner *scanner, const char *at, const char *format, ...);
// "expected WHAT for 'FIELD', found ..." at the next token. `field` is optional.
CONCH_FAILURE conch_status conch_scanner_expected(conch_proto_scanner *scanner, const char *what,
                                                  const conch_proto_field *field);

// Reads one value of a field that is not a message.
conch_status conch_scanner_read_scalar(conch_proto_scanner *scanner, const conch_proto_field *field,
                                       void *out_item);
