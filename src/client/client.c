#include "client/client.h"

#include <unistd.h>

#include "base/clock.h"

size_t conch_signature_find(const conch_signature *signatures, size_t count, conch_text name) {
  for (size_t i = 0; i < count; i++) {
    if (conch_text_equal(signatures[i].name, name)) return i;
  }
  return SIZE_MAX;
}

// A server's config has not been through conch's own checks.
static conch_status check_signature(const conch_signature *signature) {
  bool valid = signature->name.size && signature->type > CONCH_TYPE_INVALID &&
               signature->type < CONCH_TYPE_COUNT && signature->rank < CONCH_MAX_RANK;
  for (size_t axis = 0; axis < signature->rank; axis++) valid &= signature->shape[axis] >= -1;
  if (valid) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "tensor '%.*s' has a type or shape that conch does not know",
                    CONCH_SHOW(signature->name));
}

static conch_status learn_outputs(conch_client *client, const conch_model_config *config) {
  const conch_settings *settings = client->settings;
  for (size_t i = 0; i < client->output_count; i++) {
    const conch_config_output *output = settings->output_count
                                            ? conch_config_find_output(config, settings->outputs[i])
                                            : &config->output[i];
    if (!output) {
      return conch_invalid("model '%s' has no output '%.*s'", client->model.data,
                           CONCH_SHOW(settings->outputs[i]));
    }
    client->output_names[i] = output->name;
    client->outputs[i] =
        (conch_signature){output->name, output->data_type, output->dims, output->dims_count};
    CONCH_TRY(check_signature(&client->outputs[i]));
  }
  return CONCH_OK;
}

static bool answers_raggedly(const conch_client *client, const conch_model_config *config) {
  bool ragged_inputs = false, varying_outputs = false;
  for (size_t i = 0; i < config->input_count; i++)
    ragged_inputs |= config->input[i].allow_ragged_batch;
  for (size_t i = 0; i < client->output_count; i++) {
    const conch_signature *output = &client->outputs[i];
    int64_t count;
    varying_outputs |= !conch_shape_count(output->shape, output->rank, &count) &&
                       !conch_config_find_batch_output(config, output->name);
  }
  return ragged_inputs && varying_outputs;
}

conch_status conch_client_learn(conch_client *client, const conch_model_config *config) {
  if (client->config) return CONCH_OK;
  conch_arena *arena = &client->arena;
  conch_model_config *copy;
  CONCH_TRY(conch_config_copy(config, arena, &copy));
  size_t chosen = client->settings->output_count;
  client->batched = copy->max_batch_size > 0;
  client->input_count = copy->input_count;
  client->output_count = chosen ? chosen : copy->output_count;
  client->inputs = CONCH_ARENA_NEW(arena, conch_signature, client->input_count);
  client->outputs = CONCH_ARENA_NEW(arena, conch_signature, client->output_count);
  client->output_names = CONCH_ARENA_NEW(arena, conch_text, client->output_count);
  client->guesses = CONCH_ARENA_NEW(arena, conch_size_guess, client->output_count);
  if (!client->inputs || !client->outputs || !client->output_names || !client->guesses) {
    return conch_out_of_memory();
  }
  for (size_t i = 0; i < copy->input_count; i++) {
    const conch_config_input *input = &copy->input[i];
    client->inputs[i] = (conch_signature){input->name, input->data_type, input->dims,
                                          input->dims_count, input->optional};
    CONCH_TRY(check_signature(&client->inputs[i]));
  }
  CONCH_TRY(learn_outputs(client, copy));
  client->answers_raggedly = answers_raggedly(client, copy);
  client->config = copy;
  return CONCH_OK;
}

static conch_outcome do_nothing(void *context, conch_remote *remote) {
  (void)context, (void)remote;
  return (conch_outcome){0};
}

static conch_status set_up(conch_client *client, const conch_settings *given, const char *model) {
  CONCH_TRY(conch_settings_copy(given, &client->settings));
  const conch_settings *settings = client->settings;
  if (!model || !*model) return conch_invalid("the model has no name");
  if (!settings->server_count && !settings->fallback) {
    return conch_invalid("a client needs a server or a fallback");
  }
  client->logger = conch_settings_logger(settings);
  client->jitter = (uint64_t)conch_unix_time() ^ (uint64_t)getpid() << 32;
  client->model = conch_arena_copy_text(&client->arena, conch_text_of(model));
  client->remotes = CONCH_ARENA_NEW(&client->arena, conch_remote, settings->server_count);
  if (!client->model.data || !client->remotes) return conch_out_of_memory();
  for (size_t i = 0; i < settings->server_count; i++) {
    CONCH_TRY(
        conch_remote_init(&client->remotes[i], settings, &settings->servers[i], &client->arena));
  }
  if (settings->fallback) {
    CONCH_TRY(conch_status_wrap(conch_fallback_init(&client->fallback, settings, client->model),
                                "fallback"));
  }
  return conch_client_route(client, do_nothing, NULL);
}

conch_status conch_client_open(const conch_settings *settings, const char *model,
                               conch_client **out_client) {
  *out_client = NULL;
  conch_client *client = conch_arena_create_owner(sizeof(*client));
  if (!client) return conch_out_of_memory();
  client->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  conch_worker_init(&client->worker);
  conch_status status = set_up(client, settings, model);
  if (status) {
    conch_client_close(client);
    return status;
  }
  *out_client = client;
  return CONCH_OK;
}

void conch_client_close(conch_client *client) {
  if (!client) return;
  conch_worker_finish(&client->worker);
  for (size_t i = 0; client->remotes && i < client->settings->server_count; i++) {
    conch_remote_clear(&client->remotes[i]);
  }
  conch_fallback_clear(&client->fallback);
  pthread_mutex_destroy(&client->mutex);
  conch_settings_destroy(client->settings);
  conch_arena_destroy_owner(client);
}
