// Where `conch compare` gets its two results: from two files, or from two runs of one model.
#pragma once

#include "cli/target.h"
#include "compare/compare.h"
#include "files/writer.h"

// Zeroed, it is ready to use. The files last until it is closed.
typedef struct conch_compare_sides {
  conch_result_file files[CONCH_SIDES];
  conch_source *sources[CONCH_SIDES];
  conch_writer *writers[CONCH_SIDES];
} conch_compare_sides;

conch_status conch_compare_sides_open(conch_compare_sides *sides,
                                      const char *const paths[CONCH_SIDES]);
// Each target has its options, which differ in what is being compared, and is not loaded yet.
// `names` tell the runs apart.
conch_status conch_compare_sides_run(conch_compare_sides *sides,
                                     conch_target *const targets[CONCH_SIDES],
                                     const char *const names[CONCH_SIDES], const char *model,
                                     const char *input);
void conch_compare_sides_close(conch_compare_sides *sides);
