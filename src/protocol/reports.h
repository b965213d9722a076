// What the engine knows, as the protocol's messages. All that a result points to is in `arena`, or
// belongs to the model given.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "engine/engine.h"
#include "protocol/messages.h"

const conch_server_metadata *conch_report_server(void);

// Lists every ready version, or with `only_this_version` the model's own.
conch_status conch_report_model(conch_engine *engine, const conch_model *model,
                                bool only_this_version, conch_arena *arena,
                                conch_model_metadata *out_metadata);

conch_status conch_report_index(conch_engine *engine, bool only_ready, conch_arena *arena,
                                conch_repository_index *out_index);

// A ready version, as it was at one moment.
typedef struct conch_version_report {
  conch_text name;
  int64_t version;
  bool is_language_model, has_cache;
  conch_config_pair *metric_tags;
  size_t metric_tags_count;
  conch_statistics statistics;
} conch_version_report;

// These two are of the ready versions, by name and rising version. An empty name means all models,
// and version 0 all of a model's.
conch_status conch_report_versions(conch_engine *engine, conch_text name, int64_t version,
                                   conch_arena *arena, conch_version_report **out_reports,
                                   size_t *out_count);
conch_status conch_report_statistics(conch_engine *engine, conch_text name, int64_t version,
                                     conch_arena *arena, conch_statistics_reply *out_reply);
