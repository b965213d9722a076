// A model's config.pbtxt: Triton's ModelConfig and every message in it, as plain structs whose
// members have the fields' names.
//
//   string           conch_text; what the parser or a copy makes ends in NUL, unless never set
//   repeated x       T *x; size_t x_count;
//   message          a pointer, NULL when unset
//   map              repeated entries of `key` and `value`. After parsing, keys are unique (the
//                    last duplicate won) and a value that is a message is never NULL
//   oneof            of messages: at most one pointer is set; of scalars: a case names the member
//
// A config owns nothing: it lives in an arena, where anyone may put more for it to point to.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/proto.h"
#include "tensor/dtype.h"

// An entry of a map from string to string.
typedef struct conch_config_pair {
  conch_text key, value;
} conch_config_pair;

// Tensors.

typedef enum conch_config_format {
  CONCH_FORMAT_NONE,
  CONCH_FORMAT_NHWC,
  CONCH_FORMAT_NCHW,
} conch_config_format;

typedef struct conch_config_reshape {
  int64_t *shape;
  size_t shape_count;
} conch_config_reshape;

typedef struct conch_config_input {
  conch_text name;
  conch_dtype data_type;
  conch_config_format format;
  int64_t *dims;
  size_t dims_count;
  conch_config_reshape *reshape;
  bool is_shape_tensor, allow_ragged_batch, optional, is_non_linear_format_io;
} conch_config_input;

typedef struct conch_config_output {
  conch_text name;
  conch_dtype data_type;
  int64_t *dims;
  size_t dims_count;
  conch_config_reshape *reshape;
  conch_text label_filename;
  bool is_shape_tensor, is_non_linear_format_io;
} conch_config_output;

typedef enum conch_config_batch_input_kind {
  CONCH_BATCH_ELEMENT_COUNT,
  CONCH_BATCH_ACCUMULATED_ELEMENT_COUNT,
  CONCH_BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO,
  CONCH_BATCH_MAX_ELEMENT_COUNT_AS_SHAPE,
  CONCH_BATCH_ITEM_SHAPE,
  CONCH_BATCH_ITEM_SHAPE_FLATTEN,
} conch_config_batch_input_kind;

typedef struct conch_config_batch_input {
  conch_config_batch_input_kind kind;
  conch_dtype data_type;
  conch_text *target_name, *source_input;
  size_t target_name_count, source_input_count;
} conch_config_batch_input;

typedef enum conch_config_batch_output_kind {
  CONCH_BATCH_SCATTER_WITH_INPUT_SHAPE,
} conch_config_batch_output_kind;

typedef struct conch_config_batch_output {
  conch_config_batch_output_kind kind;
  conch_text *target_name, *source_input;
  size_t target_name_count, source_input_count;
} conch_config_batch_output;

// Versions and instances.

typedef struct conch_config_latest_versions {
  uint32_t num_versions;
} conch_config_latest_versions;

typedef struct conch_config_all_versions {
  char unused;  // C has no empty struct
} conch_config_all_versions;

typedef struct conch_config_specific_versions {
  int64_t *versions;
  size_t versions_count;
} conch_config_specific_versions;

typedef struct conch_config_version_policy {
  conch_config_latest_versions *latest;
  conch_config_all_versions *all;
  conch_config_specific_versions *specific;
} conch_config_version_policy;

typedef struct conch_config_resource {
  conch_text name;
  bool global;
  uint32_t count;
} conch_config_resource;

typedef struct conch_config_rate_limiter {
  conch_config_resource *resources;
  size_t resources_count;
  uint32_t priority;
} conch_config_rate_limiter;

typedef enum conch_config_secondary_kind { CONCH_KIND_NVDLA } conch_config_secondary_kind;

typedef struct conch_config_secondary_device {
  conch_config_secondary_kind kind;
  int64_t device_id;
} conch_config_secondary_device;

typedef enum conch_config_instance_kind {
  CONCH_KIND_AUTO,
  CONCH_KIND_GPU,
  CONCH_KIND_CPU,
  CONCH_KIND_MODEL,
} conch_config_instance_kind;

typedef struct conch_config_instance_group {
  conch_text name;
  conch_config_instance_kind kind;
  int32_t count;
  conch_config_rate_limiter *rate_limiter;
  int32_t *gpus;
  size_t gpus_count;
  conch_config_secondary_device *secondary_devices;
  size_t secondary_devices_count;
  conch_text *profile;
  size_t profile_count;
  bool passive;
  conch_text host_policy;
} conch_config_instance_group;

// The dynamic batcher.

typedef enum conch_config_timeout_action {
  CONCH_TIMEOUT_REJECT,
  CONCH_TIMEOUT_DELAY,
} conch_config_timeout_action;

typedef struct conch_config_queue_policy {
  conch_config_timeout_action timeout_action;
  uint64_t default_timeout_microseconds;
  bool allow_timeout_override;
  uint32_t max_queue_size;
} conch_config_queue_policy;

typedef struct conch_config_priority_policy {
  uint64_t key;  // the level
  conch_config_queue_policy *value;
} conch_config_priority_policy;

typedef struct conch_config_dynamic_batching {
  int32_t *preferred_batch_size;
  size_t preferred_batch_size_count;
  uint64_t max_queue_delay_microseconds;
  bool preserve_ordering;
  uint64_t priority_levels, default_priority_level;
  conch_config_queue_policy *default_queue_policy;
  conch_config_priority_policy *priority_queue_policy;
  size_t priority_queue_policy_count;
} conch_config_dynamic_batching;

// Sequences.

typedef enum conch_config_control_kind {
  CONCH_CONTROL_SEQUENCE_START,
  CONCH_CONTROL_SEQUENCE_READY,
  CONCH_CONTROL_SEQUENCE_END,
  CONCH_CONTROL_SEQUENCE_CORRID,
} conch_config_control_kind;

typedef struct conch_config_control {
  conch_config_control_kind kind;
  conch_dtype data_type;
  int32_t *int32_false_true;
  float *fp32_false_true;
  bool *bool_false_true;
  size_t int32_false_true_count, fp32_false_true_count, bool_false_true_count;
} conch_config_control;

typedef struct conch_config_control_input {
  conch_text name;
  conch_config_control *control;
  size_t control_count;
} conch_config_control_input;

typedef struct conch_config_initial_state {
  conch_text name;
  conch_dtype data_type;
  int64_t *dims;
  size_t dims_count;
  enum { CONCH_STATE_ZERO_DATA = 3, CONCH_STATE_DATA_FILE } state_data;  // 0: neither
  bool zero_data;
  conch_text data_file;
} conch_config_initial_state;

typedef struct conch_config_state {
  conch_text input_name, output_name;
  conch_dtype data_type;
  int64_t *dims;
  size_t dims_count;
  conch_config_initial_state *initial_state;
  size_t initial_state_count;
  bool use_same_buffer_for_input_output, use_growable_memory;
} conch_config_state;

typedef struct conch_config_direct_strategy {
  uint64_t max_queue_delay_microseconds;
  float minimum_slot_utilization;
} conch_config_direct_strategy;

typedef struct conch_config_oldest_strategy {
  int32_t max_candidate_sequences;
  int32_t *preferred_batch_size;
  size_t preferred_batch_size_count;
  uint64_t max_queue_delay_microseconds;
  bool preserve_ordering;
} conch_config_oldest_strategy;

typedef struct conch_config_sequence_batching {
  conch_config_direct_strategy *direct;
  conch_config_oldest_strategy *oldest;
  uint64_t max_sequence_idle_microseconds;
  conch_config_control_input *control_input;
  size_t control_input_count;
  conch_config_state *state;
  size_t state_count;
  bool iterative_sequence;
} conch_config_sequence_batching;

// Ensembles.

typedef struct conch_config_step {
  conch_text model_name;
  int64_t model_version;                      // -1: the latest
  conch_config_pair *input_map, *output_map;  // from the step's tensor to the ensemble's
  size_t input_map_count, output_map_count;
  conch_text model_namespace;
} conch_config_step;

typedef struct conch_config_ensemble_scheduling {
  conch_config_step *step;
  size_t step_count;
  uint32_t max_inflight_requests;
} conch_config_ensemble_scheduling;

// Tuning hints.

typedef struct conch_config_graph {
  int32_t level;
} conch_config_graph;

typedef enum conch_config_priority {
  CONCH_PRIORITY_DEFAULT,
  CONCH_PRIORITY_MAX,
  CONCH_PRIORITY_MIN,
} conch_config_priority;

typedef struct conch_config_graph_shape {
  int64_t *dim;
  size_t dim_count;
} conch_config_graph_shape;

typedef struct conch_config_graph_input {
  conch_text key;
  conch_config_graph_shape *value;
} conch_config_graph_input;

typedef struct conch_config_graph_bound {
  int32_t batch_size;
  conch_config_graph_input *input;
  size_t input_count;
} conch_config_graph_bound;

typedef struct conch_config_graph_spec {
  int32_t batch_size;
  conch_config_graph_input *input;
  size_t input_count;
  conch_config_graph_bound *graph_lower_bound;
} conch_config_graph_spec;

typedef struct conch_config_cuda {
  bool graphs, busy_wait_events, output_copy_stream;
  conch_config_graph_spec *graph_spec;
  size_t graph_spec_count;
} conch_config_cuda;

// An execution accelerator or a repository agent.
typedef struct conch_config_plugin {
  conch_text name;
  conch_config_pair *parameters;
  size_t parameters_count;
} conch_config_plugin;

typedef struct conch_config_accelerators {
  conch_config_plugin *gpu_execution_accelerator, *cpu_execution_accelerator;
  size_t gpu_execution_accelerator_count, cpu_execution_accelerator_count;
} conch_config_accelerators;

// Pinned memory or the response cache.
typedef struct conch_config_switch {
  bool enable;
} conch_config_switch;

typedef struct conch_config_optimization {
  conch_config_graph *graph;
  conch_config_priority priority;
  conch_config_cuda *cuda;
  conch_config_accelerators *execution_accelerators;
  conch_config_switch *input_pinned_memory, *output_pinned_memory;
  uint32_t gather_kernel_buffer_threshold;
  bool eager_batching;
} conch_config_optimization;

// The rest.

typedef struct conch_config_parameter_value {
  conch_text string_value;
} conch_config_parameter_value;

typedef struct conch_config_parameter {
  conch_text key;
  conch_config_parameter_value *value;
} conch_config_parameter;

typedef struct conch_config_warmup_data {
  conch_dtype data_type;
  int64_t *dims;
  size_t dims_count;
  enum {
    CONCH_WARMUP_ZERO_DATA = 3,
    CONCH_WARMUP_RANDOM_DATA,
    CONCH_WARMUP_DATA_FILE,
  } input_data_type;  // 0: none
  bool zero_data, random_data;
  conch_text input_data_file;
} conch_config_warmup_data;

typedef struct conch_config_warmup_input {
  conch_text key;
  conch_config_warmup_data *value;
} conch_config_warmup_input;

typedef struct conch_config_warmup {
  conch_text name;
  uint32_t batch_size, count;
  conch_config_warmup_input *inputs;
  size_t inputs_count;
} conch_config_warmup;

typedef struct conch_config_operations {
  conch_text *op_library_filename;
  size_t op_library_filename_count;
} conch_config_operations;

typedef struct conch_config_transaction_policy {
  bool decoupled;
} conch_config_transaction_policy;

typedef struct conch_config_repository_agents {
  conch_config_plugin *agents;
  size_t agents_count;
} conch_config_repository_agents;

typedef struct conch_config_metric_identifier {
  conch_text family;
} conch_config_metric_identifier;

typedef struct conch_config_histogram_options {
  double *buckets;
  size_t buckets_count;
} conch_config_histogram_options;

typedef struct conch_config_metric_control {
  conch_config_metric_identifier *metric_identifier;
  conch_config_histogram_options *histogram_options;
} conch_config_metric_control;

typedef struct conch_config_metrics {
  conch_config_metric_control *metric_control;
  size_t metric_control_count;
} conch_config_metrics;

typedef struct conch_model_config {
  conch_text name, platform, backend, runtime;
  conch_config_version_policy *version_policy;
  int32_t max_batch_size;  // 0: no batch dimension
  conch_config_input *input;
  size_t input_count;
  conch_config_output *output;
  size_t output_count;
  conch_config_batch_input *batch_input;
  size_t batch_input_count;
  conch_config_batch_output *batch_output;
  size_t batch_output_count;
  conch_config_optimization *optimization;
  // At most one of these three.
  conch_config_dynamic_batching *dynamic_batching;
  conch_config_sequence_batching *sequence_batching;
  conch_config_ensemble_scheduling *ensemble_scheduling;
  conch_config_instance_group *instance_group;
  size_t instance_group_count;
  conch_text default_model_filename;
  conch_config_pair *cc_model_filenames, *metric_tags;
  size_t cc_model_filenames_count, metric_tags_count;
  conch_config_parameter *parameters;
  size_t parameters_count;
  conch_config_warmup *model_warmup;
  size_t model_warmup_count;
  conch_config_operations *model_operations;
  conch_config_transaction_policy *model_transaction_policy;
  conch_config_repository_agents *model_repository_agents;
  conch_config_switch *response_cache;
  conch_config_metrics *model_metrics;
} conch_model_config;

// For codec/proto.h: conch_proto_encode gives gRPC's form, and conch_proto_write_json HTTP's.
extern const conch_proto_message conch_model_config_message;

// `file` is the bytes of a config.pbtxt, in any encoding that codec/encoding.h knows; the result
// does not point into it. Errors start with "line L, column C: ".
conch_status conch_config_parse(conch_text file, conch_arena *arena,
                                conch_model_config **out_config);

// The copy shares nothing with `config`.
conch_status conch_config_copy(const conch_model_config *config, conch_arena *arena,
                               conch_model_config **out_copy);

// Triton's checks, for a config that its back end and the engine have completed. Each message
// names the field. It does not look at files, devices or other models.
conch_status conch_config_validate(const conch_model_config *config);

// False, with an empty `out_value`, if there is no such parameter.
bool conch_config_get_parameter(const conch_model_config *config, const char *key,
                                conch_text *out_value);
// Adds or replaces one. `key` and `value` are copied.
conch_status conch_config_set_parameter(conch_model_config *config, conch_arena *arena,
                                        conch_text key, conch_text value);

// NULL if there is none of that name.
const conch_config_input *conch_config_find_input(const conch_model_config *config,
                                                  conch_text name);
const conch_config_output *conch_config_find_output(const conch_model_config *config,
                                                    conch_text name);
// The one that has this output among its targets.
const conch_config_batch_output *conch_config_find_batch_output(const conch_model_config *config,
                                                                conch_text name);

static inline bool conch_config_is_cached(const conch_model_config *config) {
  return config->response_cache && config->response_cache->enable;
}

static inline bool conch_config_is_decoupled(const conch_model_config *config) {
  return config->model_transaction_policy && config->model_transaction_policy->decoupled;
}
