// The regular expressions of tokenizers, which are written for Oniguruma, on PCRE2.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/arena.h"
#include "base/status.h"

// What the two libraries read differently is translated or refused. The pattern never matches
// empty text. Free it with pcre2_code_free.
conch_status conch_pattern_compile(conch_text source, bool is_literal, pcre2_code **out_pattern);

// Room for one thread's matches, which goes with the arena; NULL without memory.
pcre2_match_data *conch_pattern_create_room(conch_arena *arena);

// The first match at or after `offset` in UTF-8 text. Without one, it is the empty text at the end.
conch_status conch_pattern_find(const pcre2_code *pattern, conch_text text, size_t offset,
                                pcre2_match_data *room, conch_text *out_match);
