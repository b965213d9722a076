#include "cli/target.h"

#include "api/load_options.h"
#include "base/cpu.h"
#include "base/file.h"
#include "model/feature_names.h"
#include "model/output_choice.h"
#include "model/trigger_terms.h"

static conch_status parse_separator(void *context, const char *value) {
  conch_csv_options *csv = context;
  bool tab = !strcmp(value, "tab") || !strcmp(value, "\\t"), space = !strcmp(value, "space");
  if (!tab && !space && (strlen(value) != 1 || !strchr(",;|\t :~^!", value[0]))) {
    return conch_invalid("'%s' is not tab, space or one of , ; | : ~ ^ !", value);
  }
  csv->separator = tab ? '\t' : space ? ' ' : value[0];
  return CONCH_OK;
}

static conch_status parse_decimal(void *context, const char *value) {
  conch_csv_options *csv = context;
  if (strcmp(value, ".") != 0 && strcmp(value, ",") != 0) {
    return conch_invalid("'%s' is neither '.' nor ','", value);
  }
  csv->decimal = value[0];
  return CONCH_OK;
}

static conch_status parse_outputs(void *context, const char *value) {
  conch_common_options *options = context;
  return conch_load_option_apply(&options->engine, options->arena, CONCH_TEXT("outputs"), value);
}

void conch_target_init(conch_target *target, const conch_backend *const *backends) {
  conch_csv_options *csv = &target->reading.csv;
  *target = (conch_target){
      .flags =
          {
              {"model-repository", "DIR", "Take MODEL as the name of a model in DIR. Repeatable.",
               .words = &target->repositories},
              {"outputs", "LIST",
               "The outputs to compute, such as 'Track_*,Vertex_z'; '*' is all. By default, the "
               "model's choice. Repeatable.",
               .parse = parse_outputs, .context = &target->common},
              {"separator", "CHARACTER", "A CSV file's separator, or tab, or space.",
               .parse = parse_separator, .context = csv},
              {"decimal", "MARK",
               "A CSV file's decimal mark, '.' or ','; the other groups thousands.",
               .parse = parse_decimal, .context = csv},
              {"header", NULL, "A CSV file has a header; --header=false says that it has none.",
               .boolean = &csv->has_header, .given = &csv->header_known},
              {"skip-lines", "N", "Ignore the first N lines of a CSV file.",
               .integer = &csv->skip_lines, .most = INT32_MAX},
              {"by-position", NULL,
               "Take a CSV file's columns in order, whatever its header calls them.",
               .boolean = &csv->by_position},
          },
      .server_flags = {
          {"server", "URL",
           "Run MODEL on grpc://HOST:PORT or http://HOST:PORT, or with TLS on grpcs:// or "
           "https://. Repeatable; --model-repository is then the fallback.",
           .words = &target->servers},
          {"server-header", "KEY=VALUE", "Send the servers this header. Repeatable.",
           .words = &target->server_headers},
          {"root-cert", "FILE",
           "The authorities of the servers' certificates. By default, the system's.",
           .text = &target->tls.roots},
          {"client-cert", "FILE", "A certificate for servers that want one.",
           .text = &target->tls.certificate},
          {"client-key", "FILE", "Its key.", .text = &target->tls.key},
      }};
  conch_common_options_init(&target->common, backends, &target->arena);
  conch_event_choice_init(&target->choice, &target->arena);
}

static conch_feeding choose_feeding(const conch_model_config *config) {
  if (config->max_batch_size) return CONCH_FEED_BATCHES;
  for (size_t i = 0; i < config->input_count; i++) {
    if (!config->input[i].dims_count || config->input[i].dims[0] >= 0) return CONCH_FEED_SINGLY;
  }
  return CONCH_FEED_WHOLE;
}

static conch_tensor_spec describe(const conch_target *target, conch_text name, conch_dtype type,
                                  const int64_t *dims, size_t rank) {
  size_t entry_axis = target->feeding == CONCH_FEED_WHOLE && rank;
  return (conch_tensor_spec){name, type, rank - entry_axis, entry_axis ? dims + 1 : dims};
}

static conch_status describe_outputs(conch_target *target, const conch_model_config *config,
                                     bool ragged_model) {
  const char *list = target->common.engine.wanted_outputs;
  size_t *chosen = NULL, count = 0;
  CONCH_TRY(conch_outputs_choose_for_user(config, list, &target->arena, &chosen, &count));
  conch_wanted_output *wanted = CONCH_ARENA_NEW(&target->arena, conch_wanted_output, count);
  target->outputs = CONCH_ARENA_NEW(&target->arena, conch_tensor_spec, count);
  if (!wanted || !target->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    const conch_config_output *output = &config->output[chosen[i]];
    conch_tensor_spec *spec = &target->outputs[i];
    *spec = describe(target, output->name, output->data_type, output->dims, output->dims_count);
    spec->ragged = ragged_model && conch_spec_width(spec) < 0;
    if (conch_text_is(output->name, CONCH_TRIGGER_RESULTS))
      conch_config_get_menu(config, CONCH_TRIGGER_PATHS, &spec->cell_names);
    wanted[i].name = output->name;
  }
  target->output_count = count;
  // A client would ask for all.
  bool by_name = target->relay ? count < config->output_count : list != NULL;
  target->wanted = by_name ? wanted : NULL;
  return CONCH_OK;
}

static conch_status describe_tensors(conch_target *target, const conch_model_config *config) {
  conch_tensor_spec *inputs =
      CONCH_ARENA_NEW(&target->arena, conch_tensor_spec, config->input_count);
  if (!inputs) return conch_out_of_memory();
  bool ragged_model = false;
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    inputs[i] = describe(target, input->name, input->data_type, input->dims, input->dims_count);
    inputs[i].optional = input->optional;
    inputs[i].ragged = input->allow_ragged_batch && target->feeding == CONCH_FEED_BATCHES;
    ragged_model |= inputs[i].ragged;
  }
  target->reading.tensors = inputs;
  target->reading.tensor_count = config->input_count;
  return describe_outputs(target, config, ragged_model);
}

static void pass_warning(void *logger, const char *message) {
  CONCH_LOG(logger, WARNING, "%s", message);
}

static conch_status add_header(conch_target *target, conch_settings *settings, const char *word) {
  const char *equals = strchr(word, '=');
  if (!equals) return conch_invalid("--server-header takes KEY=VALUE");
  conch_text name =
      conch_arena_copy_text(&target->arena, (conch_text){word, (size_t)(equals - word)});
  return name.data ? conch_settings_add_header(settings, name.data, equals + 1)
                   : conch_out_of_memory();
}

static conch_status connect_with(conch_target *target, conch_settings *settings,
                                 const char *model) {
  for (size_t i = 0; i < target->servers.count; i++) {
    CONCH_TRY(conch_settings_add_server(settings, target->servers.items[i], false));
  }
  for (size_t i = 0; i < target->server_headers.count; i++) {
    CONCH_TRY(add_header(target, settings, target->server_headers.items[i]));
  }
  CONCH_TRY(conch_settings_set_tls(settings, target->tls));
  if (target->repositories.count) {
    CONCH_TRY(conch_settings_set_fallback(settings, target->repositories.items[0]));
  }
  settings->warn = pass_warning;
  settings->warn_context = &target->common.engine.logger;
  return conch_relay_open(settings, model, &target->relay);
}

static conch_status connect_to_servers(conch_target *target, const char *model) {
  const conch_engine_options *options = &target->common.engine;
  if (options->device_chosen || options->setting_count || options->backend_setting_count ||
      options->modifier_count) {
    return conch_invalid(
        "--device, --set, --modifier and --onnxruntime cannot reach a server: give them to it");
  }
  if (target->repositories.count > 1) {
    return conch_invalid("--server takes one --model-repository, as its fallback");
  }
  conch_settings *settings = conch_settings_create(options->backends);
  conch_status status = settings ? connect_with(target, settings, model) : conch_out_of_memory();
  conch_settings_destroy(settings);
  return status;
}

static conch_status load_here(conch_target *target, const char *model) {
  if (target->server_headers.count || target->tls.roots || target->tls.certificate ||
      target->tls.key) {
    return conch_invalid(
        "--server-header, --root-cert, --client-cert and --client-key need --server");
  }
  if (!target->repositories.count && !conch_path_exists(model) && !strpbrk(model, "/.")) {
    return conch_fail(CONCH_NOT_FOUND,
                      "%s: no such file or folder; a model's name needs --model-repository", model);
  }
  CONCH_TRY(conch_engine_create(&target->common.engine, &target->engine));
  return conch_load_by_path_or_name(target->engine, model, target->repositories.items,
                                    target->repositories.count, &target->model);
}

conch_status conch_target_load(conch_target *target, const char *model) {
  CONCH_TRY(target->servers.count ? connect_to_servers(target, model) : load_here(target, model));
  const conch_relay *relay = target->relay;
  const conch_model_config *config = target->config =
      relay ? conch_relay_get_config(relay) : conch_model_get_config(target->model);
  conch_model_traits told = {0};
  if (relay) CONCH_TRY(conch_feature_names_recover(config, &target->arena, &told));
  const conch_model_traits *traits = relay ? &told : conch_model_get_traits(target->model);
  target->origin = relay ? conch_relay_get_origin(relay) : conch_model_get_origin(target->model);
  target->threads =
      target->common.engine.threads ? target->common.engine.threads : conch_cpu_count();
  target->feeding = choose_feeding(config);
  target->most_entries =
      target->feeding == CONCH_FEED_WHOLE ? INT64_MAX : CONCH_MAX(config->max_batch_size, 1);
  target->most_callers = traits->stateful ? 1 : target->threads;
  target->reading.feature_names = traits->feature_names;
  target->reading.feature_name_count = traits->feature_name_count;
  target->reading.native_types = traits->native_types;
  target->reading.text_type = traits->text_type;
  target->reading.logger = &target->common.engine.logger;
  return describe_tensors(target, config);
}

void conch_target_close(conch_target *target) {
  conch_relay_close(target->relay);
  if (target->model) conch_model_release(target->model);
  if (target->engine) conch_engine_destroy(target->engine);
  conch_arena_clear(&target->arena);
}

// The client sends entries of different shapes together, if what comes back is still one tensor.
static bool groups_by_itself(const conch_target *target) {
  bool groups = target->relay != NULL;
  for (size_t i = 0; groups && i < target->output_count; i++) {
    groups = conch_spec_width(&target->outputs[i]) >= 0;
  }
  return groups;
}

int64_t conch_target_entries_from(const conch_target *target, const conch_file_batch *batch,
                                  int64_t first) {
  int64_t count = CONCH_MIN(batch->entries - first, target->most_entries);
  if (groups_by_itself(target)) return count;
  const conch_tensor_spec *spec = target->reading.tensors;
  for (const conch_column *column = batch->columns; column < batch->columns + batch->column_count;
       column++) {
    while (!conch_text_equal(spec->name, column->name)) spec++;
    if (!conch_column_is_ragged(column) || spec->ragged || target->feeding == CONCH_FEED_WHOLE) {
      continue;
    }
    count = conch_column_count_alike(column, first, count);
  }
  return count;
}

static conch_status fill_request(const conch_target *target, const conch_file_batch *batch,
                                 int64_t first, int64_t count, conch_request *request) {
  request->any_native_type = true;
  request->outputs = target->wanted;
  request->output_count = target->wanted ? target->output_count : 0;
  if (target->tally) conch_trigger_tally_prepare(target->tally, request);
  request->input_count = batch->column_count;
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, batch->column_count);
  if (!request->inputs) return conch_out_of_memory();
  for (size_t i = 0; i < batch->column_count; i++) {
    conch_column *input = &request->inputs[i];
    CONCH_TRY(conch_column_slice(&batch->columns[i], first, count, &request->arena, input));
    if (target->feeding != CONCH_FEED_SINGLY) continue;
    input->rank--;
    input->shape++;
  }
  return CONCH_OK;
}

static conch_status add_entry_axes(const conch_target *target, conch_response *response) {
  if (response->output_count != target->output_count) {
    return conch_fail(CONCH_INTERNAL, "the model gave %zu of its %zu outputs",
                      response->output_count, target->output_count);
  }
  for (size_t i = 0; i < response->output_count; i++) {
    conch_column *output = &response->outputs[i];
    if (target->feeding != CONCH_FEED_SINGLY && output->rank) continue;
    if (output->rank == CONCH_MAX_RANK) return conch_invalid("an output has too many axes");
    CONCH_TRY(conch_column_shape_alike(output, 1, output->shape, output->rank, &response->arena));
  }
  return CONCH_OK;
}

conch_status conch_target_infer(const conch_target *target, const conch_file_batch *batch,
                                int64_t first, int64_t count, conch_response **out_response) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_status status = fill_request(target, batch, first, count, request);
  if (!status) {
    status = target->relay ? conch_relay_infer(target->relay, request, out_response)
                           : conch_model_infer(target->model, request, out_response);
  }
  conch_request_release(request);
  if (status) return status;
  if (target->tally) status = conch_trigger_tally_add(target->tally, *out_response);
  if (!status) status = add_entry_axes(target, *out_response);
  if (status) conch_response_free(*out_response);
  return status;
}
