// The model that a command works on: finding it, its tensors as files hold them, and asking it.
#pragma once

#include "cli/event_choice.h"
#include "cli/options.h"
#include "cli/trigger_tally.h"
#include "client/relay.h"
#include "files/reader.h"

// How the entries of a file become requests.
typedef enum conch_feeding {
  CONCH_FEED_BATCHES,
  CONCH_FEED_SINGLY,  // the model has no batch dimension, so each entry is a request
  CONCH_FEED_WHOLE,   // nor has this one, but its inputs start with -1: the file is one request
} conch_feeding;

typedef struct conch_target {
  conch_arena arena;
  conch_common_options common;
  conch_words repositories, servers, server_headers;
  conch_tls_files tls;
  conch_flag flags[8];  // --model-repository, --outputs, and how to read CSV
  conch_flag server_flags[6];

  // Set by the load.
  conch_engine *engine;
  conch_model *model;
  conch_relay *relay;  // with --server, in place of those two
  size_t threads;
  const conch_origin *origin;
  const conch_model_config *config;
  conch_feeding feeding;
  int64_t most_entries;  // in one request
  size_t most_callers;   // that are worth having at once
  conch_read_options reading;
  conch_tensor_spec *outputs;   // those chosen
  conch_wanted_output *wanted;  // the same, for requests; NULL if they are the model's default ones
  size_t output_count;

  // For a run: see run.h.
  conch_event_choice choice;
  conch_trigger_tally *tally;  // NULL unless the model is a trigger
} conch_target;

// The target must not move afterwards.
void conch_target_init(conch_target *target, const conch_backend *const *backends);
// `model` is a path, or a name if there are repositories or servers.
conch_status conch_target_load(conch_target *target, const char *model);
void conch_target_close(conch_target *target);

// How many entries from `first` can go in one request.
int64_t conch_target_entries_from(const conch_target *target, const conch_file_batch *batch,
                                  int64_t first);
// Runs that many on the calling thread, and waits. Each output's first axis counts entries.
conch_status conch_target_infer(const conch_target *target, const conch_file_batch *batch,
                                int64_t first, int64_t count, conch_response **out_response);
