#include "client/discovery.h"

#include "client/remote.h"
#include "codec/number.h"

static conch_status list_models(conch_remote *remote, conch_arena *arena, conch_model_found *found,
                                void *context) {
  conch_control_answer answer = {0};
  CONCH_TRY(conch_remote_ask(remote, (conch_call){CONCH_REPOSITORY_INDEX}, arena, &answer));
  for (size_t i = 0; i < answer.index.models_count; i++) {
    const conch_model_listing *listing = &answer.index.models[i];
    int64_t version;
    if (!conch_text_is(listing->state, "READY") || !conch_parse_int64(listing->version, &version)) {
      continue;
    }
    const char *name = conch_arena_copy_text(arena, listing->name).data;
    if (!name) return conch_out_of_memory();
    found(context, remote->address->url, name, version);
  }
  return CONCH_OK;
}

static conch_status ask_servers(const conch_settings *settings, conch_model_found *found,
                                void *context) {
  if (!settings->server_count) return conch_invalid("there is no server to ask");
  conch_logger logger = conch_settings_logger(settings);
  bool answered = false;
  for (size_t i = 0; i < settings->server_count; i++) {
    conch_arena arena = {0};
    conch_remote remote;
    conch_status status = conch_remote_init(&remote, settings, &settings->servers[i], &arena);
    if (!status) status = list_models(&remote, &arena, found, context);
    conch_remote_clear(&remote);
    conch_arena_clear(&arena);
    answered |= !status;
    status = conch_status_wrap(status, "%s", settings->servers[i].url);
    if (!answered && i + 1 == settings->server_count) return status;
    if (status) CONCH_LOG(&logger, WARNING, "%s", conch_status_message(status));
    conch_status_free(status);
  }
  return CONCH_OK;
}

conch_status conch_discover(const conch_settings *settings, conch_model_found *found,
                            void *context) {
  conch_settings *ready;
  CONCH_TRY(conch_settings_copy(settings, &ready));
  conch_status status = ask_servers(ready, found, context);
  conch_settings_destroy(ready);
  return status;
}
