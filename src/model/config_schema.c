// Triton's model_config.proto, as tables. Fields are in the order of that file, and so of its JSON.
#include "model/config.h"

// Each table describes the struct T, and comes after the tables that it uses.
#define SINGLE(...) CONCH_PROTO_SINGLE(T, __VA_ARGS__)
#define REPEATED(...) CONCH_PROTO_REPEATED(T, __VA_ARGS__)
#define ENUM(...) CONCH_PROTO_ENUM(T, __VA_ARGS__)
#define ONEOF(...) CONCH_PROTO_ONEOF(T, __VA_ARGS__)
#define CHILD(...) CONCH_PROTO_CHILD(T, __VA_ARGS__)
#define ONEOF_CHILD(...) CONCH_PROTO_ONEOF_CHILD(T, __VA_ARGS__)
#define CHILDREN(...) CONCH_PROTO_CHILDREN(T, __VA_ARGS__)
#define MAP(...) CONCH_PROTO_MAP(T, __VA_ARGS__)

// clang-format off
#define T conch_config_latest_versions
static CONCH_PROTO_MESSAGE(latest_versions_message, T, SINGLE(1, num_versions, UINT32));
#undef T

#define T conch_config_specific_versions
static CONCH_PROTO_MESSAGE(specific_versions_message, T, REPEATED(1, versions, INT64));
#undef T

#define T conch_config_version_policy
static CONCH_PROTO_MESSAGE(version_policy_message, T,
    ONEOF_CHILD(1, latest, latest_versions_message),
    ONEOF_CHILD(2, all, conch_proto_empty_message),
    ONEOF_CHILD(3, specific, specific_versions_message));
#undef T

static CONCH_PROTO_NAMES(data_types,
    "TYPE_INVALID", "TYPE_BOOL", "TYPE_UINT8", "TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64",
    "TYPE_INT8", "TYPE_INT16", "TYPE_INT32", "TYPE_INT64", "TYPE_FP16", "TYPE_FP32", "TYPE_FP64",
    "TYPE_STRING", "TYPE_BF16");

static CONCH_PROTO_NAMES(formats,
    "FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW");

#define T conch_config_reshape
static CONCH_PROTO_MESSAGE(reshape_message, T, REPEATED(1, shape, INT64));
#undef T

#define T conch_config_input
static CONCH_PROTO_MESSAGE(input_message, T,
    SINGLE(1, name, STRING),
    ENUM(2, data_type, data_types),
    ENUM(3, format, formats),
    REPEATED(4, dims, INT64),
    CHILD(5, reshape, reshape_message),
    SINGLE(6, is_shape_tensor, BOOL),
    SINGLE(7, allow_ragged_batch, BOOL),
    SINGLE(8, optional, BOOL),
    SINGLE(9, is_non_linear_format_io, BOOL));
#undef T

#define T conch_config_output
static CONCH_PROTO_MESSAGE(output_message, T,
    SINGLE(1, name, STRING),
    ENUM(2, data_type, data_types),
    REPEATED(3, dims, INT64),
    CHILD(5, reshape, reshape_message),
    SINGLE(4, label_filename, STRING),
    SINGLE(6, is_shape_tensor, BOOL),
    SINGLE(7, is_non_linear_format_io, BOOL));
#undef T

static CONCH_PROTO_NAMES(batch_input_kinds,
    "BATCH_ELEMENT_COUNT", "BATCH_ACCUMULATED_ELEMENT_COUNT",
    "BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE",
    "BATCH_ITEM_SHAPE", "BATCH_ITEM_SHAPE_FLATTEN");

#define T conch_config_batch_input
static CONCH_PROTO_MESSAGE(batch_input_message, T,
    ENUM(1, kind, batch_input_kinds),
    REPEATED(2, target_name, STRING),
    ENUM(3, data_type, data_types),
    REPEATED(4, source_input, STRING));
#undef T

static CONCH_PROTO_NAMES(batch_output_kinds,
    "BATCH_SCATTER_WITH_INPUT_SHAPE");

#define T conch_config_batch_output
static CONCH_PROTO_MESSAGE(batch_output_message, T,
    REPEATED(1, target_name, STRING),
    ENUM(2, kind, batch_output_kinds),
    REPEATED(3, source_input, STRING));
#undef T

#define T conch_config_graph
static CONCH_PROTO_MESSAGE(graph_message, T, SINGLE(1, level, INT32));
#undef T

static CONCH_PROTO_NAMES(priorities,
    "PRIORITY_DEFAULT", "PRIORITY_MAX", "PRIORITY_MIN");

#define T conch_config_graph_shape
static CONCH_PROTO_MESSAGE(graph_shape_message, T, REPEATED(1, dim, INT64));
#undef T

#define T conch_config_graph_input
static CONCH_PROTO_MESSAGE(graph_input_message, T,
    SINGLE(1, key, STRING),
    CHILD(2, value, graph_shape_message));
#undef T

#define T conch_config_graph_bound
static CONCH_PROTO_MESSAGE(graph_bound_message, T,
    SINGLE(1, batch_size, INT32),
    MAP(2, input, graph_input_message));
#undef T

#define T conch_config_graph_spec
static CONCH_PROTO_MESSAGE(graph_spec_message, T,
    SINGLE(1, batch_size, INT32),
    MAP(2, input, graph_input_message),
    CHILD(3, graph_lower_bound, graph_bound_message));
#undef T

#define T conch_config_cuda
static CONCH_PROTO_MESSAGE(cuda_message, T,
    SINGLE(1, graphs, BOOL),
    SINGLE(2, busy_wait_events, BOOL),
    CHILDREN(3, graph_spec, graph_spec_message),
    SINGLE(4, output_copy_stream, BOOL));
#undef T

#define T conch_config_pair
static CONCH_PROTO_MESSAGE(pair_message, T,
    SINGLE(1, key, STRING),
    SINGLE(2, value, STRING));
#undef T

#define T conch_config_plugin
static CONCH_PROTO_MESSAGE(plugin_message, T,
    SINGLE(1, name, STRING),
    MAP(2, parameters, pair_message));
#undef T

#define T conch_config_accelerators
static CONCH_PROTO_MESSAGE(accelerators_message, T,
    CHILDREN(1, gpu_execution_accelerator, plugin_message),
    CHILDREN(2, cpu_execution_accelerator, plugin_message));
#undef T

#define T conch_config_switch
static CONCH_PROTO_MESSAGE(switch_message, T, SINGLE(1, enable, BOOL));
#undef T

#define T conch_config_optimization
static CONCH_PROTO_MESSAGE(optimization_message, T,
    CHILD(1, graph, graph_message),
    ENUM(2, priority, priorities),
    CHILD(3, cuda, cuda_message),
    CHILD(4, execution_accelerators, accelerators_message),
    CHILD(5, input_pinned_memory, switch_message),
    CHILD(6, output_pinned_memory, switch_message),
    SINGLE(7, gather_kernel_buffer_threshold, UINT32),
    SINGLE(8, eager_batching, BOOL));
#undef T

static CONCH_PROTO_NAMES(timeout_actions,
    "REJECT", "DELAY");

#define T conch_config_queue_policy
static CONCH_PROTO_MESSAGE(queue_policy_message, T,
    ENUM(1, timeout_action, timeout_actions),
    SINGLE(2, default_timeout_microseconds, UINT64),
    SINGLE(3, allow_timeout_override, BOOL),
    SINGLE(4, max_queue_size, UINT32));
#undef T

#define T conch_config_priority_policy
static CONCH_PROTO_MESSAGE(priority_policy_message, T,
    SINGLE(1, key, UINT64),
    CHILD(2, value, queue_policy_message));
#undef T

#define T conch_config_dynamic_batching
static CONCH_PROTO_MESSAGE(dynamic_batching_message, T,
    REPEATED(1, preferred_batch_size, INT32),
    SINGLE(2, max_queue_delay_microseconds, UINT64),
    SINGLE(3, preserve_ordering, BOOL),
    SINGLE(4, priority_levels, UINT64),
    SINGLE(5, default_priority_level, UINT64),
    CHILD(6, default_queue_policy, queue_policy_message),
    MAP(7, priority_queue_policy, priority_policy_message));
#undef T

#define T conch_config_direct_strategy
static CONCH_PROTO_MESSAGE(direct_strategy_message, T,
    SINGLE(1, max_queue_delay_microseconds, UINT64),
    SINGLE(2, minimum_slot_utilization, FLOAT));
#undef T

#define T conch_config_oldest_strategy
static CONCH_PROTO_MESSAGE(oldest_strategy_message, T,
    SINGLE(1, max_candidate_sequences, INT32),
    REPEATED(2, preferred_batch_size, INT32),
    SINGLE(3, max_queue_delay_microseconds, UINT64),
    SINGLE(4, preserve_ordering, BOOL));
#undef T

static CONCH_PROTO_NAMES(control_kinds,
    "CONTROL_SEQUENCE_START", "CONTROL_SEQUENCE_READY", "CONTROL_SEQUENCE_END",
    "CONTROL_SEQUENCE_CORRID");

#define T conch_config_control
static CONCH_PROTO_MESSAGE(control_message, T,
    ENUM(1, kind, control_kinds),
    REPEATED(2, int32_false_true, INT32),
    REPEATED(3, fp32_false_true, FLOAT),
    REPEATED(5, bool_false_true, BOOL),
    ENUM(4, data_type, data_types));
#undef T

#define T conch_config_control_input
static CONCH_PROTO_MESSAGE(control_input_message, T,
    SINGLE(1, name, STRING),
    CHILDREN(2, control, control_message));
#undef T

#define T conch_config_initial_state
static CONCH_PROTO_MESSAGE(initial_state_message, T,
    ENUM(1, data_type, data_types),
    REPEATED(2, dims, INT64),
    ONEOF(3, zero_data, BOOL, state_data),
    ONEOF(4, data_file, STRING, state_data),
    SINGLE(5, name, STRING));
#undef T

#define T conch_config_state
static CONCH_PROTO_MESSAGE(state_message, T,
    SINGLE(1, input_name, STRING),
    SINGLE(2, output_name, STRING),
    ENUM(3, data_type, data_types),
    REPEATED(4, dims, INT64),
    CHILDREN(5, initial_state, initial_state_message),
    SINGLE(6, use_same_buffer_for_input_output, BOOL),
    SINGLE(7, use_growable_memory, BOOL));
#undef T

#define T conch_config_sequence_batching
static CONCH_PROTO_MESSAGE(sequence_batching_message, T,
    ONEOF_CHILD(3, direct, direct_strategy_message),
    ONEOF_CHILD(4, oldest, oldest_strategy_message),
    SINGLE(1, max_sequence_idle_microseconds, UINT64),
    CHILDREN(2, control_input, control_input_message),
    CHILDREN(5, state, state_message),
    SINGLE(6, iterative_sequence, BOOL));
#undef T

#define T conch_config_step
static CONCH_PROTO_MESSAGE(step_message, T,
    SINGLE(1, model_name, STRING),
    SINGLE(2, model_version, INT64),
    MAP(3, input_map, pair_message),
    MAP(4, output_map, pair_message),
    SINGLE(5, model_namespace, STRING));
#undef T

#define T conch_config_ensemble_scheduling
static CONCH_PROTO_MESSAGE(ensemble_scheduling_message, T,
    CHILDREN(1, step, step_message),
    SINGLE(2, max_inflight_requests, UINT32));
#undef T

static CONCH_PROTO_NAMES(instance_kinds,
    "KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL");

#define T conch_config_resource
static CONCH_PROTO_MESSAGE(resource_message, T,
    SINGLE(1, name, STRING),
    SINGLE(2, global, BOOL),
    SINGLE(3, count, UINT32));
#undef T

#define T conch_config_rate_limiter
static CONCH_PROTO_MESSAGE(rate_limiter_message, T,
    CHILDREN(1, resources, resource_message),
    SINGLE(2, priority, UINT32));
#undef T

static CONCH_PROTO_NAMES(secondary_kinds,
    "KIND_NVDLA");

#define T conch_config_secondary_device
static CONCH_PROTO_MESSAGE(secondary_device_message, T,
    ENUM(1, kind, secondary_kinds),
    SINGLE(2, device_id, INT64));
#undef T

#define T conch_config_instance_group
static CONCH_PROTO_MESSAGE(instance_group_message, T,
    SINGLE(1, name, STRING),
    ENUM(4, kind, instance_kinds),
    SINGLE(2, count, INT32),
    CHILD(6, rate_limiter, rate_limiter_message),
    REPEATED(3, gpus, INT32),
    CHILDREN(8, secondary_devices, secondary_device_message),
    REPEATED(5, profile, STRING),
    SINGLE(7, passive, BOOL),
    SINGLE(9, host_policy, STRING));
#undef T

#define T conch_config_parameter_value
static CONCH_PROTO_MESSAGE(parameter_value_message, T, SINGLE(1, string_value, STRING));
#undef T

#define T conch_config_parameter
static CONCH_PROTO_MESSAGE(parameter_message, T,
    SINGLE(1, key, STRING),
    CHILD(2, value, parameter_value_message));
#undef T

#define T conch_config_warmup_data
static CONCH_PROTO_MESSAGE(warmup_data_message, T,
    ENUM(1, data_type, data_types),
    REPEATED(2, dims, INT64),
    ONEOF(3, zero_data, BOOL, input_data_type),
    ONEOF(4, random_data, BOOL, input_data_type),
    ONEOF(5, input_data_file, STRING, input_data_type));
#undef T

#define T conch_config_warmup_input
static CONCH_PROTO_MESSAGE(warmup_input_message, T,
    SINGLE(1, key, STRING),
    CHILD(2, value, warmup_data_message));
#undef T

#define T conch_config_warmup
static CONCH_PROTO_MESSAGE(warmup_message, T,
    SINGLE(1, name, STRING),
    SINGLE(2, batch_size, UINT32),
    MAP(3, inputs, warmup_input_message),
    SINGLE(4, count, UINT32));
#undef T

#define T conch_config_operations
static CONCH_PROTO_MESSAGE(operations_message, T, REPEATED(1, op_library_filename, STRING));
#undef T

#define T conch_config_transaction_policy
static CONCH_PROTO_MESSAGE(transaction_policy_message, T, SINGLE(1, decoupled, BOOL));
#undef T

#define T conch_config_repository_agents
static CONCH_PROTO_MESSAGE(repository_agents_message, T, CHILDREN(1, agents, plugin_message));
#undef T

#define T conch_config_metric_identifier
static CONCH_PROTO_MESSAGE(metric_identifier_message, T, SINGLE(1, family, STRING));
#undef T

#define T conch_config_histogram_options
static CONCH_PROTO_MESSAGE(histogram_options_message, T, REPEATED(1, buckets, DOUBLE));
#undef T

#define T conch_config_metric_control
static CONCH_PROTO_MESSAGE(metric_control_message, T,
    CHILD(1, metric_identifier, metric_identifier_message),
    ONEOF_CHILD(2, histogram_options, histogram_options_message));
#undef T

#define T conch_config_metrics
static CONCH_PROTO_MESSAGE(metrics_message, T, CHILDREN(1, metric_control, metric_control_message));
#undef T

#define T conch_model_config
CONCH_PROTO_MESSAGE(conch_model_config_message, T,
    SINGLE(1, name, STRING),
    SINGLE(2, platform, STRING),
    SINGLE(17, backend, STRING),
    SINGLE(25, runtime, STRING),
    CHILD(3, version_policy, version_policy_message),
    SINGLE(4, max_batch_size, INT32),
    CHILDREN(5, input, input_message),
    CHILDREN(6, output, output_message),
    CHILDREN(20, batch_input, batch_input_message),
    CHILDREN(21, batch_output, batch_output_message),
    CHILD(12, optimization, optimization_message),
    ONEOF_CHILD(11, dynamic_batching, dynamic_batching_message),
    ONEOF_CHILD(13, sequence_batching, sequence_batching_message),
    ONEOF_CHILD(15, ensemble_scheduling, ensemble_scheduling_message),
    CHILDREN(7, instance_group, instance_group_message),
    SINGLE(8, default_model_filename, STRING),
    MAP(9, cc_model_filenames, pair_message),
    MAP(10, metric_tags, pair_message),
    MAP(14, parameters, parameter_message),
    CHILDREN(16, model_warmup, warmup_message),
    CHILD(18, model_operations, operations_message),
    CHILD(19, model_transaction_policy, transaction_policy_message),
    CHILD(23, model_repository_agents, repository_agents_message),
    CHILD(24, response_cache, switch_message),
    CHILD(26, model_metrics, metrics_message));
#undef T

// clang-format on
