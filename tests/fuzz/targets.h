// The fuzz targets. Each takes any bytes, and aborts if a promise of the code under test is broken.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "support/scratch.h"

#define CHECK(condition)                                \
  do {                                                  \
    if (!(condition)) {                                 \
      (void)fprintf(stderr, "false: %s\n", #condition); \
      abort();                                          \
    }                                                   \
  } while (0)

typedef void fuzz_target(conch_text input);

fuzz_target fuzz_http, fuzz_grpc, fuzz_control, fuzz_json, fuzz_protobuf, fuzz_config, fuzz_batches,
    fuzz_table, fuzz_forest, fuzz_onnx, fuzz_conditions, fuzz_menu, fuzz_pixel, fuzz_tokenizer,
    fuzz_template, fuzz_language_model;

// Takes the status. An error must say something.
bool accepted(conch_status status);
bool is_json(conch_text text);

// Removes and returns what comes before the first `mark`, or all of the text.
conch_text take_until(conch_text *text, const char *mark);

// One folder for the whole run.
scratch *fuzz_folder(void);
// Replaces the file's content.
void write_file(const char *path, conch_text content);
// The path of one file for the whole run, which now has that content.
const char *as_file(conch_text content);

// Without the back end that calls servers, so no input can make a target open a connection.
conch_engine *create_engine(void);
conch_engine *create_engine_with(conch_engine_options options);
