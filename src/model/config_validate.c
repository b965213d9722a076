// What Triton checks in a config before it serves the model. Messages start with the field's path.
#include <inttypes.h>

#include "model/config.h"
#include "tensor/shape.h"

static bool is_tensorrt(const conch_model_config *config) {
  return conch_text_is(config->platform, "tensorrt_plan") ||
         conch_text_is(config->backend, "tensorrt");
}

// Names an item of a repeated field, by its number from 1 if it has no name.
static conch_status in_item(conch_status status, const char *field, conch_text name, size_t index) {
  if (name.size == 0) return conch_status_wrap(status, "%s %zu", field, index + 1);
  return conch_status_wrap(status, "%s '%.*s'", field, CONCH_SHOW(name));
}

// Tensors.

typedef struct shape {
  const int64_t *dims;
  size_t rank;
} shape;

static conch_status check_shape(const char *field, shape checked, bool batched) {
  if (checked.rank + batched > CONCH_MAX_RANK) {
    return conch_invalid("%s: a tensor may have at most %d dimensions", field, CONCH_MAX_RANK);
  }
  int64_t fixed[CONCH_MAX_RANK] = {0}, count;
  for (size_t i = 0; i < checked.rank; i++) {
    int64_t dim = checked.dims[i];
    if (dim < 1 && dim != -1) {
      return conch_invalid("%s: each must be at least 1, or -1 for any size, not %" PRId64, field,
                           dim);
    }
    fixed[i] = dim == -1 ? 1 : dim;
  }
  if (conch_shape_count(fixed, checked.rank, &count)) return CONCH_OK;
  return conch_invalid("%s: %s has too many elements", field,
                       conch_shape_show(checked.dims, checked.rank).text);
}

// Multiplies the dimensions from `index` up to the next -1, and leaves `index` there.
static int64_t fixed_run(shape of, size_t *index) {
  int64_t product = 1;
  for (; *index < of.rank && of.dims[*index] != -1; ++*index) product *= of.dims[*index];
  return product;
}

// The -1s are carried over in order, so the runs between them must match one by one.
static bool sizes_agree(shape a, shape b) {
  for (size_t i = 0, j = 0;; i++, j++) {
    if (fixed_run(a, &i) != fixed_run(b, &j)) return false;
    if (i == a.rank || j == b.rank) return i == a.rank && j == b.rank;
  }
}

// What inputs and outputs have in common.
typedef struct tensor {
  conch_text name;
  conch_dtype data_type;
  shape dims;
  const conch_config_reshape *reshape;
  bool is_shape_tensor, is_non_linear_format_io;
} tensor;

#define TENSOR_OF(io)                       \
  ((tensor){(io)->name,                     \
            (io)->data_type,                \
            {(io)->dims, (io)->dims_count}, \
            (io)->reshape,                  \
            (io)->is_shape_tensor,          \
            (io)->is_non_linear_format_io})

static conch_status check_reshape(tensor checked, bool batched) {
  shape reshaped = {checked.reshape->shape, checked.reshape->shape_count};
  if (reshaped.rank == 0 && !batched) {
    return conch_invalid("reshape: may be empty only if max_batch_size is above 0");
  }
  CONCH_TRY(check_shape("reshape", reshaped, batched));
  if (sizes_agree(checked.dims, reshaped)) return CONCH_OK;
  return conch_invalid("reshape: %s differs in size from dims %s",
                       conch_shape_show(reshaped.dims, reshaped.rank).text,
                       conch_shape_show(checked.dims.dims, checked.dims.rank).text);
}

static conch_status check_tensor(const conch_model_config *config, tensor checked, bool repeats) {
  bool batched = config->max_batch_size > 0;
  if (checked.name.size == 0) return conch_invalid("name must be given");
  if (repeats) return conch_invalid("name is used twice");
  if (checked.data_type == CONCH_TYPE_INVALID || checked.data_type >= CONCH_TYPE_COUNT) {
    return conch_invalid("data_type must be given");
  }
  if (checked.dims.rank == 0) return conch_invalid("dims must be given");
  CONCH_TRY(check_shape("dims", checked.dims, batched));
  if (checked.reshape) CONCH_TRY(check_reshape(checked, batched));
  if ((checked.is_shape_tensor || checked.is_non_linear_format_io) && !is_tensorrt(config)) {
    return conch_invalid("%s is only for TensorRT models",
                         checked.is_shape_tensor ? "is_shape_tensor" : "is_non_linear_format_io");
  }
  return CONCH_OK;
}

static conch_status check_input(const conch_model_config *config, const conch_config_input *input) {
  bool repeats = conch_config_find_input(config, input->name) != input;
  CONCH_TRY(check_tensor(config, TENSOR_OF(input), repeats));
  if (input->format == CONCH_FORMAT_NONE || input->dims_count == 3) return CONCH_OK;
  return conch_invalid("format: FORMAT_NHWC and FORMAT_NCHW need 3 dims, not %zu",
                       input->dims_count);
}

static conch_status check_source_input(const conch_model_config *config, const conch_text *names,
                                       size_t count) {
  if (count != 1) return conch_invalid("source_input: must name one input, not %zu", count);
  if (conch_config_find_input(config, names[0])) return CONCH_OK;
  return conch_invalid("source_input: there is no input '%.*s'", CONCH_SHOW(names[0]));
}

static conch_status check_batch_input(const conch_model_config *config,
                                      const conch_config_batch_input *input) {
  if (input->data_type != CONCH_TYPE_INT32 && input->data_type != CONCH_TYPE_FP32) {
    return conch_invalid("data_type must be TYPE_INT32 or TYPE_FP32");
  }
  return check_source_input(config, input->source_input, input->source_input_count);
}

static conch_status check_batch_output(const conch_model_config *config,
                                       const conch_config_batch_output *output) {
  for (size_t i = 0; i < output->target_name_count; i++) {
    conch_text name = output->target_name[i];
    if (!conch_config_find_output(config, name)) {
      return conch_invalid("target_name: there is no output '%.*s'", CONCH_SHOW(name));
    }
    for (size_t earlier = 0; earlier < i; earlier++) {
      if (conch_text_equal(name, output->target_name[earlier])) {
        return conch_invalid("target_name: '%.*s' is given twice", CONCH_SHOW(name));
      }
    }
  }
  return check_source_input(config, output->source_input, output->source_input_count);
}

static conch_status check_tensors(const conch_model_config *config) {
  const conch_text unnamed = {0};
  for (size_t i = 0; i < config->input_count; i++) {
    CONCH_TRY(in_item(check_input(config, &config->input[i]), "input", config->input[i].name, i));
  }
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_config_output *output = &config->output[i];
    bool repeats = conch_config_find_output(config, output->name) != output;
    CONCH_TRY(in_item(check_tensor(config, TENSOR_OF(output), repeats), "output", output->name, i));
  }
  for (size_t i = 0; i < config->batch_input_count; i++) {
    CONCH_TRY(
        in_item(check_batch_input(config, &config->batch_input[i]), "batch_input", unnamed, i));
  }
  for (size_t i = 0; i < config->batch_output_count; i++) {
    CONCH_TRY(
        in_item(check_batch_output(config, &config->batch_output[i]), "batch_output", unnamed, i));
  }
  return CONCH_OK;
}

// Schedulers.

static conch_status check_preferred_sizes(const int32_t *sizes, size_t count, int32_t most) {
  for (size_t i = 0; i < count; i++) {
    if (sizes[i] >= 1 && sizes[i] <= most) continue;
    return conch_invalid("preferred_batch_size must be from 1 to max_batch_size (%d), not %d", most,
                         sizes[i]);
  }
  return CONCH_OK;
}

static conch_status check_level(const conch_config_dynamic_batching *batching, const char *field,
                                uint64_t level) {
  uint64_t levels = batching->priority_levels;
  if (levels == 0 || (level >= 1 && level <= levels)) return CONCH_OK;
  return conch_invalid("%s must be from 1 to priority_levels (%" PRIu64 "), not %" PRIu64, field,
                       levels, level);
}

static conch_status check_policy(const conch_config_dynamic_batching *batching, const char *field,
                                 const conch_config_queue_policy *policy) {
  bool reorders = policy && policy->timeout_action == CONCH_TIMEOUT_DELAY &&
                  policy->default_timeout_microseconds > 0;
  if (!reorders || !batching->preserve_ordering) return CONCH_OK;
  return conch_invalid("%s: timeout_action DELAY cannot go with preserve_ordering", field);
}

static conch_status check_dynamic_batching(const conch_config_dynamic_batching *batching,
                                           int32_t max_batch_size) {
  CONCH_TRY(check_preferred_sizes(batching->preferred_batch_size,
                                  batching->preferred_batch_size_count, max_batch_size));
  CONCH_TRY(check_level(batching, "default_priority_level", batching->default_priority_level));
  if (batching->preserve_ordering && batching->priority_levels > 1) {
    return conch_invalid("priority_levels above 1 cannot go with preserve_ordering");
  }
  for (size_t i = 0; i < batching->priority_queue_policy_count; i++) {
    const conch_config_priority_policy *entry = &batching->priority_queue_policy[i];
    CONCH_TRY(check_level(batching, "priority_queue_policy: key", entry->key));
    CONCH_TRY(check_policy(batching, "priority_queue_policy", entry->value));
  }
  return check_policy(batching, "default_queue_policy", batching->default_queue_policy);
}

static conch_status check_control(const conch_config_control *control) {
  size_t lists = (control->int32_false_true_count > 0) + (control->fp32_false_true_count > 0) +
                 (control->bool_false_true_count > 0);
  size_t values = control->int32_false_true_count + control->fp32_false_true_count +
                  control->bool_false_true_count;
  if (control->kind != CONCH_CONTROL_SEQUENCE_CORRID) {
    if (lists == 1 && values == 2) return CONCH_OK;
    return conch_invalid(
        "control: needs two values in one of int32_false_true, fp32_false_true "
        "and bool_false_true");
  }
  conch_dtype type = control->data_type;
  bool holds_id = type == CONCH_TYPE_UINT64 || type == CONCH_TYPE_INT64 ||
                  type == CONCH_TYPE_UINT32 || type == CONCH_TYPE_INT32 || type == CONCH_TYPE_BYTES;
  if (holds_id && lists == 0) return CONCH_OK;
  return conch_invalid(
      "control: CONTROL_SEQUENCE_CORRID needs a data_type that is a 32- or 64-bit "
      "integer or TYPE_STRING, and no false and true values");
}

static conch_status check_control_input(const conch_config_control_input *input,
                                        unsigned *kinds_seen) {
  if (input->name.size == 0) return conch_invalid("name must be given");
  if (input->control_count > 1) return conch_invalid("control: one tensor can carry only one");
  if (input->control_count == 0) return CONCH_OK;
  unsigned kind = 1u << (input->control->kind & 31);
  if (*kinds_seen & kind) return conch_invalid("control: another control_input has the same kind");
  *kinds_seen |= kind;
  return check_control(input->control);
}

static conch_status check_sequence_batching(const conch_config_sequence_batching *batching,
                                            int32_t max_batch_size) {
  unsigned kinds_seen = 0;
  for (size_t i = 0; i < batching->control_input_count; i++) {
    const conch_config_control_input *input = &batching->control_input[i];
    CONCH_TRY(in_item(check_control_input(input, &kinds_seen), "control_input", input->name, i));
  }
  float utilization = batching->direct ? batching->direct->minimum_slot_utilization : 0;
  if (!(utilization >= 0 && utilization <= 1)) {
    return conch_invalid("direct: minimum_slot_utilization must be from 0 to 1");
  }
  const conch_config_oldest_strategy *oldest = batching->oldest;
  if (!oldest) return CONCH_OK;
  return conch_status_wrap(
      check_preferred_sizes(oldest->preferred_batch_size, oldest->preferred_batch_size_count,
                            max_batch_size),
      "oldest");
}

static conch_status check_step(const conch_config_step *step) {
  if (step->model_name.size == 0) return conch_invalid("model_name must be given");
  if (step->input_map_count == 0) return conch_invalid("input_map must be given");
  if (step->output_map_count == 0) return conch_invalid("output_map must be given");
  return CONCH_OK;
}

static conch_status check_ensemble(const conch_model_config *config) {
  if (!conch_text_is(config->platform, "ensemble")) {
    return conch_invalid("platform must be \"ensemble\"");
  }
  if (config->instance_group_count) return conch_invalid("an ensemble has no instance_group");
  if (config->optimization) return conch_invalid("an ensemble has no optimization");
  if (config->model_warmup_count) return conch_invalid("an ensemble has no model_warmup");
  const conch_config_ensemble_scheduling *ensemble = config->ensemble_scheduling;
  if (ensemble->step_count == 0) return conch_invalid("step must be given");
  for (size_t i = 0; i < ensemble->step_count; i++) {
    CONCH_TRY(in_item(check_step(&ensemble->step[i]), "step", (conch_text){0}, i));
  }
  return CONCH_OK;
}

static conch_status check_scheduler(const conch_model_config *config) {
  int32_t most = config->max_batch_size;
  if (config->ensemble_scheduling) {
    return conch_status_wrap(check_ensemble(config), "ensemble_scheduling");
  }
  if (conch_text_is(config->platform, "ensemble")) {
    return conch_invalid("platform \"ensemble\" needs ensemble_scheduling");
  }
  if (config->sequence_batching) {
    return conch_status_wrap(check_sequence_batching(config->sequence_batching, most),
                             "sequence_batching");
  }
  if (!config->dynamic_batching) return CONCH_OK;
  return conch_status_wrap(check_dynamic_batching(config->dynamic_batching, most),
                           "dynamic_batching");
}

// The model.

static conch_status check_instance_group(const conch_model_config *config,
                                         const conch_config_instance_group *group) {
  if (group->count < 0) return conch_invalid("count must not be negative");
  if (group->gpus_count && (group->kind == CONCH_KIND_CPU || group->kind == CONCH_KIND_MODEL)) {
    return conch_invalid("gpus cannot go with %s",
                         group->kind == CONCH_KIND_CPU ? "KIND_CPU" : "KIND_MODEL");
  }
  for (size_t i = 0; i < group->gpus_count; i++) {
    if (group->gpus[i] < 0) return conch_invalid("gpus: %d is no device's number", group->gpus[i]);
  }
  if (group->profile_count && !is_tensorrt(config)) {
    return conch_invalid("profile is only for TensorRT models");
  }
  return CONCH_OK;
}

conch_status conch_config_validate(const conch_model_config *config) {
  if (config->name.size == 0) return conch_invalid("name must be given");
  if (config->platform.size == 0 && config->backend.size == 0) {
    return conch_invalid("backend or platform must be given");
  }
  if (config->max_batch_size < 0) return conch_invalid("max_batch_size must not be negative");
  CONCH_TRY(check_tensors(config));
  CONCH_TRY(check_scheduler(config));
  for (size_t i = 0; i < config->instance_group_count; i++) {
    const conch_config_instance_group *group = &config->instance_group[i];
    CONCH_TRY(in_item(check_instance_group(config, group), "instance_group", group->name, i));
  }
  if (conch_config_is_cached(config) &&
      (config->sequence_batching || conch_config_is_decoupled(config))) {
    return conch_invalid("response_cache is not for decoupled models or sequence_batching");
  }
  return CONCH_OK;
}
