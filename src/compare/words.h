// Numbers, places and users' text, as people read them.
#pragma once

#include "codec/number.h"
#include "compare/findings.h"

// "1,000,000"
conch_number_text conch_count_show(uint64_t count);
// To at most `digits` significant ones: "1.19e-07", "250".
conch_number_text conch_rounded_show(double value, int digits);

// A tensor's largest absolute difference: all digits for integers, else three.
conch_number_text conch_largest_show(const conch_tensor_findings *tensor);

// "event 1:2:345, id 838861313", "entry 7, at [2,0]"
void conch_append_place(conch_bytes *out, const conch_result_place *place);
// One sentence with the verdict and its reasons.
void conch_append_headline(conch_bytes *out, const conch_comparison *comparison);

// "ignored", "identical", "tolerated" or "different".
const char *conch_verdict_name(conch_verdict verdict);
// "position", "event", "id", "code", "pixel", "hits", "z" or "xyz".
const char *conch_match_name(conch_match_by by);
// "missing" or "extra"; for tracks, vertices and their hits, "lost" or "gained".
const char *conch_unmatched_word(const conch_matches *matches, int side);
// The collection's name, "events" or "entries".
conch_text conch_matches_label(const conch_matches *matches);
