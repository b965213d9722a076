#include "client/remote.h"

#include "base/clock.h"

#define PATIENCE_FOR_CONTROL (10 * CONCH_SECOND)
#define IDLE_WITHOUT_CHECK CONCH_MILLISECOND
#define LONGEST_PAUSE (64 * CONCH_MILLISECOND)

conch_status conch_remote_init(conch_remote *self, const conch_settings *settings,
                               const conch_address *address, conch_arena *arena) {
  const conch_transport *transport = address->grpc ? &conch_grpc_transport : &conch_http_transport;
  *self =
      (conch_remote){settings, address, transport, conch_arena_calloc(arena, 1, transport->size)};
  return self->connection ? CONCH_OK : conch_out_of_memory();
}

void conch_remote_disconnect(conch_remote *self) {
  if (self->connection) self->transport->disconnect(self->connection);
  self->acquaintance = 0;
}

void conch_remote_clear(conch_remote *self) {
  conch_remote_disconnect(self);
  conch_bytes_clear(&self->stale_regions[CONCH_REGION_SYSTEM]);
  conch_bytes_clear(&self->stale_regions[CONCH_REGION_CUDA]);
}

void conch_remote_check_idle(conch_remote *self) {
  bool looks = conch_now() - self->last_used >= IDLE_WITHOUT_CHECK;
  if (!self->transport->is_connected(self->connection, looks)) conch_remote_disconnect(self);
}

void conch_remote_exchange(conch_remote *self, const conch_list *trips, int64_t deadline) {
  conch_status loss =
      self->transport->exchange(self->connection, self->settings, self->address, trips, deadline);
  self->last_used = conch_now();
  if (!loss) return;
  conch_remote_disconnect(self);
  for (conch_trip *trip = conch_trip_of(trips->first); trip;
       trip = conch_trip_of(trip->link.next)) {
    if (!trip->done) trip->status = conch_status_copy(loss);
  }
  conch_status_free(loss);
}

static conch_status make_trip(conch_remote *self, conch_trip *trip,
                              const conch_region_facts *region, conch_arena *arena,
                              conch_control_answer *out_answer) {
  bool grpc = self->address->grpc;
  CONCH_TRY(conch_client_write_control(&trip->call, region, grpc, &trip->message.bytes));
  conch_list trips = {0};
  conch_list_append(&trips, &trip->link);
  int64_t patience = CONCH_MIN(self->settings->timeout, PATIENCE_FOR_CONTROL);
  conch_remote_exchange(self, &trips, conch_now() + patience);
  if (trip->status) return conch_status_copy(trip->status);
  conch_text reply = conch_arena_copy_text(arena, trip->reply);
  if (!reply.data) return conch_out_of_memory();
  return conch_status_wrap(
      conch_client_read_control(trip->call.method, reply, grpc, arena, out_answer),
      "the reply cannot be read");
}

conch_status conch_remote_ask(conch_remote *self, conch_call call, conch_arena *arena,
                              conch_control_answer *out_answer) {
  conch_trip trip = {.call = call};
  conch_status status = make_trip(self, &trip, NULL, arena, out_answer);
  conch_trip_clear(&trip);
  return status;
}

// A call whose answer says nothing.
static conch_status tell(conch_remote *self, conch_call call, const conch_region_facts *region) {
  conch_arena arena = {0};
  conch_trip trip = {.call = call};
  conch_status status = make_trip(self, &trip, region, &arena, &(conch_control_answer){0});
  conch_trip_clear(&trip);
  conch_arena_clear(&arena);
  return status;
}

conch_status conch_remote_register(conch_remote *self, const conch_region_facts *region) {
  conch_method method =
      region->kind == CONCH_REGION_CUDA ? CONCH_CUDA_MEMORY_REGISTER : CONCH_SYSTEM_MEMORY_REGISTER;
  return tell(self, (conch_call){method, region->name}, region);
}

// Triton refuses while a request holds the region, which it does until shortly after its answer.
static bool unregister(conch_remote *self, conch_region_kind kind, conch_text region) {
  conch_call call = {
      kind == CONCH_REGION_CUDA ? CONCH_CUDA_MEMORY_UNREGISTER : CONCH_SYSTEM_MEMORY_UNREGISTER,
      region};
  for (int64_t pause = CONCH_MILLISECOND;; pause *= 2) {
    conch_status status = tell(self, call, NULL);
    conch_code code = conch_status_code(status);
    conch_status_free(status);
    if (code != CONCH_INTERNAL || pause > LONGEST_PAUSE) return code == CONCH_CODE_OK;
    nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
  }
}

void conch_remote_unregister(conch_remote *self, conch_region_kind kind, const char *region) {
  conch_remote_check_idle(self);
  if (self->acquaintance && unregister(self, kind, conch_text_of(region))) return;
  conch_bytes_append(&self->stale_regions[kind], region, strlen(region) + 1);
}

static void unregister_stale(conch_remote *self, conch_region_kind kind) {
  conch_text names = conch_bytes_text(&self->stale_regions[kind]);
  while (names.size && unregister(self, kind, conch_text_cut(&names, '\0'))) continue;
  conch_bytes_clear(&self->stale_regions[kind]);
}

static bool has_extension(const conch_server_metadata *server, const char *name) {
  for (size_t i = 0; i < server->extensions_count; i++) {
    if (conch_text_is(server->extensions[i], name)) return true;
  }
  return false;
}

conch_status conch_remote_meet(conch_remote *self, conch_text model, conch_arena *arena,
                               const conch_model_config **out_config) {
  conch_control_answer answer = {0};
  CONCH_TRY(conch_remote_ask(self, (conch_call){CONCH_SERVER_METADATA}, arena, &answer));
  self->tells_origin = has_extension(&answer.server, "conch_origin");
  self->unshareable_size = has_extension(&answer.server, "system_shared_memory") ? SIZE_MAX : 0;
  conch_call call = {CONCH_MODEL_CONFIG, model, self->settings->version};
  CONCH_TRY(conch_remote_ask(self, call, arena, &answer));
  *out_config = answer.model.config;
  unregister_stale(self, CONCH_REGION_SYSTEM);
  unregister_stale(self, CONCH_REGION_CUDA);
  return CONCH_OK;
}
