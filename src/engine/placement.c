#include "engine/placement.h"

enum { MOST_INSTANCES = 4096 };

static conch_status find_gpu(const conch_model *model, conch_device *out_device) {
  if (!model->backend->finds_cuda) return conch_device_open_gpu(out_device);
  *out_device = (conch_device){.kind = CONCH_DEVICE_CUDA};
  if (model->backend->finds_cuda(&model->runtime->host)) return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE,
                    "no cuda device: '%s' needs its GPU build, CUDA's libraries and a GPU",
                    model->backend->name);
}

static conch_status open_device(const conch_model *model, conch_device_kind kind, int index,
                                conch_device *out_device) {
  if (!model->backend->finds_cuda || kind == CONCH_DEVICE_CPU)
    return conch_device_open(kind, index, out_device);
  if (kind == CONCH_DEVICE_CUDA) CONCH_TRY(find_gpu(model, out_device));
  *out_device = (conch_device){.kind = kind, .index = index};
  return CONCH_OK;
}

// The group's first device.
static conch_status choose_device(const conch_model *model,
                                  const conch_config_instance_group *group,
                                  conch_device *out_device) {
  const conch_engine_options *options = &model->runtime->options;
  const conch_dependency_spec *spec = model->demand.spec;
  bool wants_device = options->device_chosen ? options->device != CONCH_DEVICE_CPU
                                             : spec || group->kind == CONCH_KIND_GPU;
  if (model->backend->cpu_only && wants_device && (!spec || spec->offload)) {
    CONCH_LOG(model->runtime->host.logger, WARNING,
              "model '%.*s' runs on the CPU: '%s' has no other code",
              CONCH_SHOW(model->config->name), model->backend->name);
  }
  if (model->backend->directs || model->backend->cpu_only || (spec && !spec->offload))
    return conch_device_open(CONCH_DEVICE_CPU, 0, out_device);
  if (options->device_chosen) return open_device(model, options->device, 0, out_device);
  if (group->kind == CONCH_KIND_GPU && !spec) {
    return conch_status_wrap(find_gpu(model, out_device),
                             "instance_group '%.*s' has KIND_GPU (--device cpu overrides that)",
                             CONCH_SHOW(group->name));
  }
  if (group->kind == CONCH_KIND_AUTO || spec) {
    conch_status absence = find_gpu(model, out_device);
    out_device->automatic = !absence && !spec;
    if (!absence) return CONCH_OK;
    conch_status_free(absence);
  }
  return conch_device_open(CONCH_DEVICE_CPU, 0, out_device);
}

// As in Triton, KIND_GPU without a list means every GPU.
static conch_status list_gpus(conch_model *model, conch_config_instance_group *group) {
  int count;
  CONCH_TRY(conch_device_count(CONCH_DEVICE_CUDA, &count));
  group->gpus = CONCH_ARENA_NEW(&model->arena, int32_t, (size_t)count);
  if (!group->gpus) return conch_out_of_memory();
  for (int i = 0; i < count; i++) group->gpus[group->gpus_count++] = i;
  return CONCH_OK;
}

static conch_status place_group(conch_model *model, conch_config_instance_group *group,
                                conch_device *out_device) {
  const conch_engine_options *options = &model->runtime->options;
  CONCH_TRY(choose_device(model, group, out_device));
  if (group->kind == CONCH_KIND_GPU && !group->gpus_count && !options->device_chosen &&
      !model->demand.spec && out_device->accelerator && out_device->kind == CONCH_DEVICE_CUDA) {
    CONCH_TRY(list_gpus(model, group));
  }
  bool on_cpu = out_device->kind == CONCH_DEVICE_CPU;
  if ((on_cpu && group->kind != CONCH_KIND_CPU) || model->demand.spec) group->gpus_count = 0;
  group->kind = on_cpu ? CONCH_KIND_CPU : CONCH_KIND_GPU;
  if (options->callers || !group->count) {
    bool per_thread = model->backend->instance_per_thread && (on_cpu || out_device->automatic);
    size_t usual = per_thread ? options->threads : 1;
    group->count = (int32_t)CONCH_MIN(options->callers ? options->callers : usual, MOST_INSTANCES);
  }
  if (group->count > 0 && group->count <= MOST_INSTANCES) return CONCH_OK;
  return conch_invalid("instance_group '%.*s': count is %d, but must be from 1 to %d",
                       CONCH_SHOW(group->name), group->count, MOST_INSTANCES);
}

conch_status conch_place_instances(conch_model *model) {
  conch_model_config *config = model->config;
  if (!config->instance_group_count) {
    config->instance_group = CONCH_ARENA_NEW(&model->arena, conch_config_instance_group, 1);
    if (!config->instance_group) return conch_out_of_memory();
    config->instance_group->name = config->name;
    config->instance_group_count = 1;
  }
  model->group_devices = CONCH_ARENA_NEW(&model->arena, conch_device, config->instance_group_count);
  if (!model->group_devices) return conch_out_of_memory();
  bool any_active = false;
  for (size_t i = 0; i < config->instance_group_count; i++) {
    conch_config_instance_group *group = &config->instance_group[i];
    if (!group->name.size) {
      group->name =
          conch_text_of(conch_arena_printf(&model->arena, "%.*s_%zu", CONCH_SHOW(config->name), i));
      if (!group->name.data) return conch_out_of_memory();
    }
    CONCH_TRY(place_group(model, group, &model->group_devices[i]));
    any_active |= !group->passive;
  }
  if (any_active) return CONCH_OK;
  return conch_invalid("instance_group: every group is passive, so no request could run");
}

// A group's `count` is per GPU.
static size_t instances_of(const conch_config_instance_group *group) {
  return (size_t)group->count * CONCH_MAX(group->gpus_count, 1);
}

static conch_status open_group(conch_model *model, const conch_config_instance_group *group,
                               const conch_device *first) {
  for (size_t i = 0; i < instances_of(group); i++) {
    conch_device device = *first;
    if (group->gpus_count) {
      CONCH_TRY(conch_status_wrap(
          open_device(model, first->kind, group->gpus[i % group->gpus_count], &device),
          "instance_group '%.*s'", CONCH_SHOW(group->name)));
    }
    device.automatic = first->automatic;
    device.pool = model->runtime->host.pool;
    conch_instance *instance = &model->instances[model->instance_count];
    *instance = (conch_instance){.model = model, .device = device, .passive = group->passive};
    CONCH_TRY(model->backend->open(model->state, &instance->device, &instance->state));
    model->instance_count++;
    conch_scheduler_add_instance(instance);
    if (!group->passive) model->origin.device = conch_device_kind_name(device.kind);
  }
  return CONCH_OK;
}

conch_status conch_open_instances(conch_model *model) {
  const conch_model_config *config = model->config;
  size_t total = 0;
  for (size_t i = 0; i < config->instance_group_count; i++)
    total += instances_of(&config->instance_group[i]);
  model->instances = CONCH_ARENA_NEW(&model->arena, conch_instance, total);
  if (!model->instances) return conch_out_of_memory();
  for (size_t i = 0; i < config->instance_group_count; i++)
    CONCH_TRY(open_group(model, &config->instance_group[i], &model->group_devices[i]));
  return CONCH_OK;
}
