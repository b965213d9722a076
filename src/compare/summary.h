// The findings as sheets. Each of these starts a new one, which has no rows if there is nothing to
// say. End it with conch_sheet_finish.
#pragma once

#include "compare/sheet.h"

void conch_summarise_origins(const conch_comparison *comparison, conch_sheet *sheet);
void conch_summarise_matches(const conch_comparison *comparison, conch_sheet *sheet);
void conch_summarise_tensors(const conch_comparison *comparison, conch_sheet *sheet);
void conch_summarise_examples(const conch_comparison *comparison, conch_sheet *sheet);

void conch_summarise_paths(const conch_comparison *comparison, conch_sheet *sheet);
// With `most` events of each path.
void conch_summarise_decisions(const conch_comparison *comparison, size_t most, conch_sheet *sheet);
void conch_summarise_modules(const conch_comparison *comparison, conch_sheet *sheet);
