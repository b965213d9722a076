// Fills a table of function pointers from a library that is opened at run time.
#pragma once

#include "base/status.h"

// For a list of F(result, name, parameters): the table's members, and their names.
#define CONCH_SYMBOL_MEMBER(result, name, parameters) result(*name) parameters;  // NOLINT
#define CONCH_SYMBOL_NAME(result, name, parameters) #name,

// Opens the first of `files` that will, and keeps it open. Both lists end in NULL.
conch_status conch_symbols_load(const char *const *files, const char *const *names,
                                void *out_table);
