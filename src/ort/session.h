// A loaded graph, which any number of threads may run at once, each through a runner of its own.
#pragma once

#include "base/arena.h"
#include "ort/library.h"
#include "ort/scope.h"
#include "tensor/shape.h"

// Keys and values in the form that ONNX Runtime takes.
typedef struct conch_ort_pairs {
  const char **keys, **values;
  size_t count;
} conch_ort_pairs;

// Adds a pair, or replaces the one with that key. Both texts are copied.
conch_status conch_ort_pairs_set(conch_ort_pairs *pairs, conch_arena *arena, conch_text key,
                                 conch_text value);

typedef struct conch_ort_provider {
  const char *name;  // "CUDA", "TensorRT", or one that ONNX Runtime knows, such as "OpenVINO"
  conch_ort_pairs options;
} conch_ort_provider;

typedef enum conch_ort_level {
  CONCH_ORT_OPTIMIZE_NOTHING = 0,
  CONCH_ORT_OPTIMIZE_BASIC = 1,
  CONCH_ORT_OPTIMIZE_EXTENDED = 2,
  CONCH_ORT_OPTIMIZE_ALL = 99,
} conch_ort_level;

typedef struct conch_ort_options {
  // These two must outlive the session.
  const conch_logger *logger;
  conch_text model;  // for the log

  conch_ort_level level;
  int intra_op_threads, inter_op_threads;  // at least 1; the calling thread counts
  bool parallel;                           // nodes that do not depend on each other run together
  bool spins;                              // helper threads do during a run; never between runs
  bool recycles_memory, plans_memory;
  size_t memory_limit;      // on one run's tensors
  conch_ort_pairs entries;  // ONNX Runtime's session configuration
  // By falling preference. The CPU takes what they leave.
  const conch_ort_provider *providers;
  size_t provider_count;
  const char *const *operator_libraries;
  size_t operator_library_count;
  const char *optimized_path;  // where the graph is saved once it is optimised, or NULL
  // All the files of external data, if conch is to read them: the runtime refuses some links.
  const char *const *data_files;
  size_t data_file_count;
} conch_ort_options;

typedef struct conch_ort_session {
  const conch_ort *ort;
  OrtSession *handle;
  conch_ort_scope run_scope, helper_scope;  // as each run and each helper thread starts
} conch_ort_session;

// External data is looked for beside `path`.
conch_status conch_ort_session_create(const conch_ort *ort, const char *path,
                                      const conch_ort_options *options,
                                      conch_ort_session **out_session);

// The values of an initializer that its graph marks as external.
typedef struct conch_ort_weight {
  const char *name;
  int element_type;  // ONNX's number
  size_t rank;
  int64_t shape[CONCH_MAX_RANK];
  conch_text data;
} conch_ort_weight;

// A model in memory. The session copies what it needs, and maps no file.
typedef struct conch_ort_image {
  conch_text proto;
  conch_ort_weight *weights;  // each is used by some node
  size_t weight_count;
} conch_ort_image;

conch_status conch_ort_session_create_from(const conch_ort *ort, const conch_ort_image *image,
                                           const conch_ort_options *options,
                                           conch_ort_session **out_session);
void conch_ort_session_destroy(conch_ort_session *session);
