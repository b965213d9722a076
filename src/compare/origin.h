// What made each side, as its `_meta` tells.
#pragma once

#include "compare/compare.h"

typedef struct conch_menu_module {
  conch_text label, type;
  // Only in the menu's own list.
  int64_t runs;
  double seconds;
  conch_text devices;  // with commas between
} conch_menu_module;

typedef struct conch_menu_path {
  conch_text name;
  conch_menu_module *modules;
  size_t module_count;
} conch_menu_path;

typedef struct conch_menu {
  conch_menu_path *paths;
  size_t path_count;
  conch_menu_module *modules;
  size_t module_count;
} conch_menu;

// Someone else's `_meta` may be any text, so what cannot be understood is a warning.
conch_status conch_origin_read(conch_comparison *comparison, int side, conch_text meta);
// Warns if the two sides could not have come out different.
conch_status conch_origins_check(conch_comparison *comparison,
                                 const conch_result_file files[CONCH_SIDES]);

// Its `data` is NULL if the side does not tell.
conch_text conch_origin_fact(const conch_result_origin *origin, conch_text key);
