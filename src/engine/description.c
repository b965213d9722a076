#include "engine/description.h"

#include <inttypes.h>

#include "base/cpu.h"
#include "codec/json_writer.h"
#include "codec/utf8.h"
#include "engine/loaded_model.h"
#include "model/trigger_terms.h"
#include "tensor/shape.h"

#define PARAMETER "parameter "  // starts the name of a back end's fact that is one

enum { FORMAT_VERSION = 1 };

// Either `json` or `text` is written.
typedef struct describer {
  const conch_model *model;
  conch_json_writer json;
  conch_bytes *text;
  conch_bytes facts;  // the back end's
} describer;

static void append_cell(conch_bytes *out, conch_text name) {
  enum { WIDTH = 30 };
  conch_bytes_append_string(out, "  ");
  conch_utf8_append_visible(out, name);
  conch_bytes_printf(out, "%*s", 2 + (name.size < WIDTH ? WIDTH - (int)name.size : 0), "");
}

static void begin_part(describer *self, const char *key, const char *title, bool is_list) {
  if (self->text) {
    conch_bytes_printf(self->text, "%s%s\n", self->text->size ? "\n" : "", title);
    return;
  }
  conch_json_key(&self->json, key);
  (is_list ? conch_json_begin_array : conch_json_begin_object)(&self->json);
}

static void end_part(describer *self, bool is_list) {
  if (!self->text) (is_list ? conch_json_end_array : conch_json_end_object)(&self->json);
}

static void put_text(describer *self, conch_text name, conch_text value) {
  if (self->text) {
    append_cell(self->text, name);
    conch_utf8_append_visible(self->text, value);
    conch_bytes_append_char(self->text, '\n');
  } else {
    conch_json_key_text(&self->json, name);
    conch_json_write_text(&self->json, value);
  }
}

static void put_string(describer *self, const char *name, const char *value) {
  put_text(self, conch_text_of(name), conch_text_of(value));
}

static void put_count(describer *self, const char *name, int64_t count) {
  if (self->text) {
    append_cell(self->text, conch_text_of(name));
    conch_bytes_printf(self->text, "%" PRId64 "\n", count);
  } else {
    conch_json_put_int64(&self->json, name, count);
  }
}

// The shape has the batch's axis.
static void put_tensor(describer *self, conch_text name, conch_dtype type, const int64_t *dims,
                       size_t rank, const char *remark) {
  int64_t shape[CONCH_MAX_RANK + 1] = {-1};
  size_t batched = self->model->config->max_batch_size > 0;
  memcpy(shape + batched, dims, rank * sizeof(*dims));
  if (self->text) {
    append_cell(self->text, name);
    conch_bytes_printf(self->text, "%-7s%s%s%s\n", conch_dtype_name(type),
                       conch_shape_show(shape, rank + batched).text, remark ? ", " : "",
                       remark ? remark : "");
    return;
  }
  conch_json_begin_object(&self->json);
  conch_json_put_text(&self->json, "name", name);
  conch_json_put_string(&self->json, "datatype", conch_dtype_name(type));
  conch_json_key(&self->json, "shape");
  conch_json_write_int64s(&self->json, shape, rank + batched);
  if (remark) conch_json_put_string(&self->json, "remark", remark);
  conch_json_end_object(&self->json);
}

static bool is_default_output(const conch_model *model, conch_text name) {
  for (size_t i = 0; i < model->default_output_count; i++) {
    if (conch_text_equal(model->config->output[model->default_outputs[i]].name, name)) return true;
  }
  return false;
}

static void put_tensors(describer *self) {
  const conch_model_config *config = self->model->shown_config;
  begin_part(self, "inputs", "Inputs", true);
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    put_tensor(self, input->name, input->data_type, input->dims, input->dims_count,
               input->optional ? "optional" : NULL);
  }
  end_part(self, true);
  begin_part(self, "outputs", "Outputs", true);
  for (size_t i = 0; i < config->output_count; i++) {
    const conch_config_output *output = &config->output[i];
    put_tensor(self, output->name, output->data_type, output->dims, output->dims_count,
               is_default_output(self->model, output->name) ? NULL : "on request");
  }
  end_part(self, true);
}

static void put_feature_names(describer *self) {
  const conch_model_traits *traits = &self->model->traits;
  if (self->text && !traits->feature_name_count) return;
  begin_part(self, "features", "Features", true);
  for (size_t i = 0; i < traits->feature_name_count; i++) {
    if (self->text) {
      conch_bytes_printf(self->text, "  %-6zu", i);
      conch_utf8_append_visible(self->text, traits->feature_names[i]);
      conch_bytes_append_char(self->text, '\n');
    } else {
      conch_json_write_text(&self->json, traits->feature_names[i]);
    }
  }
  end_part(self, true);
}

// Returns how many of the back end's facts are parameters.
static size_t put_facts(describer *self, bool parameters) {
  size_t count = 0;
  for (conch_text rest = conch_bytes_text(&self->facts); rest.size;) {
    conch_text value = conch_text_cut(&rest, '\n'), name = conch_text_cut(&value, ':');
    bool is_parameter = conch_text_starts_with(name, PARAMETER);
    count += is_parameter;
    if (is_parameter) conch_text_cut(&name, ' ');
    if (is_parameter == parameters) put_text(self, name, conch_text_trim(value));
  }
  return count;
}

// Such parameters are not the user's, but how conch tells its clients more about a model.
static bool is_for_clients(const conch_model_config *config, conch_text key) {
  return conch_text_starts_with(key, "conch_") ||
         (conch_text_is(config->backend, CONCH_TRIGGER_BACKEND) &&
          (conch_text_is(key, CONCH_TRIGGER_PATHS) || conch_text_is(key, CONCH_TRIGGER_MENU) ||
           conch_text_is(key, CONCH_TRIGGER_DESCRIPTION)));
}

// A back end that lists its parameters gives those that the config leaves out too.
static void put_parameters(describer *self) {
  const conch_model_config *config = self->model->config;
  begin_part(self, "parameters", "Parameters", false);
  size_t count = put_facts(self, true);
  for (size_t i = 0, listed = count; !listed && i < config->parameters_count; i++) {
    const conch_config_parameter *parameter = &config->parameters[i];
    if (!parameter->value || is_for_clients(config, parameter->key)) continue;
    put_text(self, parameter->key, parameter->value->string_value);
    count++;
  }
  if (self->text && !count) conch_bytes_append_string(self->text, "  none set\n");
  end_part(self, false);
}

static conch_status list_hashes(const conch_model *model, conch_bytes *out) {
  conch_bytes_printf(out, "%s ", model->origin.hash ? model->origin.hash : "");
  for (const conch_model *needed = model->newest_dependency; needed; needed = needed->older_sibling)
    CONCH_TRY(list_hashes(needed, out));
  const conch_config_ensemble_scheduling *ensemble = model->config->ensemble_scheduling;
  for (size_t i = 0; ensemble && i < ensemble->step_count; i++) {
    conch_model *step;
    CONCH_TRY(conch_engine_find(model->runtime->engine, ensemble->step[i].model_name,
                                CONCH_MAX(ensemble->step[i].model_version, 0), &step));
    conch_status status = list_hashes(step, out);
    conch_model_release(step);
    CONCH_TRY(status);
  }
  return conch_bytes_status(out);
}

// It covers the models that this one needs too.
static conch_status put_total_hash(describer *self) {
  conch_bytes hashes = {0};
  conch_status status = list_hashes(self->model, &hashes);
  if (!status) put_string(self, "total_hash", conch_hash_text(conch_bytes_text(&hashes)).hex);
  conch_bytes_clear(&hashes);
  return status;
}

static conch_status put_model(describer *self) {
  const conch_model *model = self->model;
  const conch_model_config *config = model->config;
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  begin_part(self, "model", "Model", false);
  put_text(self, CONCH_TEXT("name"), config->name);
  put_count(self, "version", model->origin.version);
  put_text(self, CONCH_TEXT("backend"), config->backend.size ? config->backend : config->platform);
  put_count(self, "bytes", (int64_t)model->hash.bytes);
  put_string(self, "hash", model->origin.hash);
  CONCH_TRY(put_total_hash(self));
  put_string(self, "device", model->origin.device);
  put_string(self, "cpu_level", conch_cpu_level_name(level));
  put_count(self, "instances", (int64_t)model->instance_count);
  put_count(self, "max_batch_size", config->max_batch_size);
  end_part(self, false);
  return CONCH_OK;
}

static conch_status describe(describer *self) {
  const conch_model *model = self->model;
  const conch_config_ensemble_scheduling *ensemble = model->config->ensemble_scheduling;
  if (model->backend && model->backend->describe)
    model->backend->describe(model->state, &self->facts);
  if (ensemble) {
    conch_bytes_printf(&self->facts, "steps: %zu\nmethod: each step once its inputs are there\n",
                       ensemble->step_count);
  }
  CONCH_TRY(conch_bytes_status(&self->facts));
  CONCH_TRY(put_model(self));
  begin_part(self, "details", "Details", false);
  put_facts(self, false);
  end_part(self, false);
  put_tensors(self);
  put_feature_names(self);
  put_parameters(self);
  return CONCH_OK;
}

conch_status conch_model_describe_as_json(const conch_model *model, conch_bytes *out) {
  describer self = {model, {.out = out}};
  conch_json_begin_object(&self.json);
  conch_json_put_int64(&self.json, "format_version", FORMAT_VERSION);
  conch_status status = describe(&self);
  conch_json_end_object(&self.json);
  conch_bytes_clear(&self.facts);
  return status ? status : conch_bytes_status(out);
}

conch_status conch_model_describe_as_text(const conch_model *model, conch_bytes *out) {
  describer self = {model, .text = out};
  conch_status status = describe(&self);
  conch_bytes_clear(&self.facts);
  return status ? status : conch_bytes_status(out);
}
