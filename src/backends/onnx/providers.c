#include "backends/onnx/providers.h"

#include <stdio.h>

typedef struct provider_list {
  conch_arena *arena;
  conch_ort_provider *items;  // with room for every accelerator, and CUDA
  size_t count;
} provider_list;

static conch_status set_parameters(const conch_config_plugin *accelerator, conch_arena *arena,
                                   conch_ort_pairs *options) {
  for (size_t i = 0; i < accelerator->parameters_count; i++) {
    const conch_config_pair *parameter = &accelerator->parameters[i];
    CONCH_TRY(conch_ort_pairs_set(options, arena, parameter->key, parameter->value));
  }
  return CONCH_OK;
}

static conch_status set_device(const conch_device *device, conch_arena *arena,
                               conch_ort_pairs *options) {
  char index[16];
  snprintf(index, sizeof(index), "%d", device->index);
  return conch_ort_pairs_set(options, arena, CONCH_TEXT("device_id"), conch_text_of(index));
}

// Triton has names of its own for a few of TensorRT's options.
static conch_status set_tensorrt_option(conch_config_pair option, conch_arena *arena,
                                        conch_ort_pairs *options) {
  if (conch_text_is(option.key, "precision_mode")) {
    if (conch_text_is(option.value, "FP32")) return CONCH_OK;
    bool half = conch_text_is(option.value, "FP16");
    if (!half && !conch_text_is(option.value, "INT8")) {
      return conch_invalid("tensorrt: precision_mode is '%.*s', and must be FP32, FP16 or INT8",
                           CONCH_SHOW(option.value));
    }
    option.key = conch_text_of(half ? "trt_fp16_enable" : "trt_int8_enable");
    option.value = CONCH_TEXT("1");
  } else if (conch_text_is(option.key, "max_workspace_size_bytes")) {
    option.key = CONCH_TEXT("trt_max_workspace_size");
  } else if (conch_text_starts_with(option.key, "int8_")) {
    option.key = conch_text_of(conch_arena_printf(arena, "trt_%s", option.key.data));
    if (!option.key.data) return conch_out_of_memory();
  }
  return conch_ort_pairs_set(options, arena, option.key, option.value);
}

static conch_status add_tensorrt(provider_list *list, const conch_config_plugin *accelerator,
                                 const conch_device *device) {
  conch_ort_provider *provider = &list->items[list->count++];
  provider->name = "TensorRT";
  for (size_t i = 0; i < accelerator->parameters_count; i++) {
    CONCH_TRY(set_tensorrt_option(accelerator->parameters[i], list->arena, &provider->options));
  }
  return set_device(device, list->arena, &provider->options);
}

// CUDA comes last, and takes the nodes that TensorRT leaves.
static conch_status add_gpu_providers(provider_list *list, const conch_config_accelerators *all,
                                      const conch_ort_pairs *defaults, const conch_device *device) {
  conch_ort_provider cuda = {.name = "CUDA"};
  for (size_t i = 0; i < defaults->count; i++) {
    CONCH_TRY(conch_ort_pairs_set(&cuda.options, list->arena, conch_text_of(defaults->keys[i]),
                                  conch_text_of(defaults->values[i])));
  }
  for (size_t i = 0; i < all->gpu_execution_accelerator_count; i++) {
    const conch_config_plugin *accelerator = &all->gpu_execution_accelerator[i];
    if (conch_text_is(accelerator->name, "tensorrt")) {
      CONCH_TRY(add_tensorrt(list, accelerator, device));
    } else if (conch_text_is(accelerator->name, "cuda")) {
      CONCH_TRY(set_parameters(accelerator, list->arena, &cuda.options));
    } else {
      return conch_invalid("gpu_execution_accelerator '%.*s' is unknown; expected tensorrt or cuda",
                           CONCH_SHOW(accelerator->name));
    }
  }
  CONCH_TRY(set_device(device, list->arena, &cuda.options));
  list->items[list->count++] = cuda;
  return CONCH_OK;
}

static conch_status add_cpu_providers(provider_list *list, const conch_config_accelerators *all) {
  for (size_t i = 0; i < all->cpu_execution_accelerator_count; i++) {
    const conch_config_plugin *accelerator = &all->cpu_execution_accelerator[i];
    conch_ort_provider *provider = &list->items[list->count++];
    if (conch_text_is(accelerator->name, "openvino")) {
      provider->name = "OpenVINO";
      // Left to itself it may take a GPU, while the result would say "cpu".
      CONCH_TRY(conch_ort_pairs_set(&provider->options, list->arena, CONCH_TEXT("device_type"),
                                    CONCH_TEXT("CPU")));
    } else if (conch_text_is(accelerator->name, "xnnpack")) {
      provider->name = "XNNPACK";
    } else {
      return conch_invalid(
          "cpu_execution_accelerator '%.*s' is unknown; expected openvino or xnnpack",
          CONCH_SHOW(accelerator->name));
    }
    CONCH_TRY(set_parameters(accelerator, list->arena, &provider->options));
  }
  return CONCH_OK;
}

conch_status conch_onnx_choose_providers(const conch_model_config *config,
                                         const conch_onnx_settings *settings,
                                         const conch_device *device, conch_arena *arena,
                                         conch_ort_options *out_options) {
  conch_config_accelerators all = {0};
  if (config->optimization && config->optimization->execution_accelerators) {
    all = *config->optimization->execution_accelerators;
  }
  size_t most = all.gpu_execution_accelerator_count + all.cpu_execution_accelerator_count + 1;
  provider_list list = {arena, CONCH_ARENA_NEW(arena, conch_ort_provider, most)};
  if (!list.items) return conch_out_of_memory();
  if (device->kind == CONCH_DEVICE_CUDA) {
    CONCH_TRY(add_gpu_providers(&list, &all, &settings->cuda, device));
  } else if (all.gpu_execution_accelerator_count || settings->cuda.count) {
    CONCH_ONNX_WARN(settings->session.logger, config, "%s",
                    "its settings for a GPU have no effect on the CPU");
  }
  CONCH_TRY(add_cpu_providers(&list, &all));
  *out_options = settings->session;
  out_options->providers = list.items;
  out_options->provider_count = list.count;
  return CONCH_OK;
}
