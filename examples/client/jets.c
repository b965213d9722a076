/* Tags the jets of a few events with CMS's ParticleNet. Every jet has its own numbers of particles
 * and vertices, and each event is answered through a callback.
 *
 *   jets REPOSITORY [SERVER...]      where the repository holds particlenet_AK4
 */
#include <conch/client.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ParticleNet has three inputs for a jet's particles, and three for its vertices. */
static const struct {
  const char *name;
  int64_t features;
  bool of_vertices;
} inputs[] = {{"pf_points", 2, false}, {"pf_features", 20, false}, {"pf_mask", 1, false},
              {"sv_points", 2, true},  {"sv_features", 11, true},  {"sv_mask", 1, true}};
enum { INPUTS = sizeof(inputs) / sizeof(inputs[0]) };

static conch_error *fill_jet(conch_batch *batch, size_t jet, int64_t particles, int64_t vertices) {
  for (size_t i = 0; i < INPUTS; i++) {
    int64_t shape[2] = {inputs[i].features, inputs[i].of_vertices ? vertices : particles};
    void *room;
    conch_error *error = conch_batch_input(batch, inputs[i].name, jet, CONCH_FP32, shape, 2, &room);
    if (error) return error;
    float *values = (float *)room;
    bool is_mask = strstr(inputs[i].name, "mask") != NULL;
    for (int64_t k = 0; k < shape[0] * shape[1]; k++) {
      values[k] = is_mask ? 1.0f : (float)(k * 37 % 101) / 50.0f - 1.0f;
    }
  }
  return NULL;
}

typedef struct event {
  conch_batch *batch;
  conch_error *error;
  sem_t answered;
} event;

static void on_answer(void *context, conch_error *error) {
  event *self = (event *)context;
  self->error = error;
  sem_post(&self->answered);
}

static conch_error *tag_event(conch_client *client, event *self, size_t jets) {
  conch_error *error = conch_batch_reset(self->batch, jets);
  for (size_t jet = 0; jet < jets && !error; jet++) {
    error = fill_jet(self->batch, jet, 3 + 9 * (int64_t)jet, (int64_t)jet % 3);
  }
  if (!error) error = conch_client_start(client, &self->batch, 1, on_answer, self);
  if (error) return error;

  /* The thread is free for other work here. */
  sem_wait(&self->answered);
  error = self->error;
  for (size_t jet = 0; jet < jets && !error; jet++) {
    const void *scores;
    error = conch_batch_output(self->batch, "softmax", jet, CONCH_FP32, &scores, NULL);
    if (error) break;
    printf("jet %zu of %zu: b score %.4f from %s\n", jet, jets, *(const float *)scores,
           conch_batch_origin(self->batch, jet, CONCH_ORIGIN_SERVER));
  }
  return error;
}

static conch_error *tag_events(conch_client *client) {
  event self;
  conch_error *error = conch_batch_create(client, &self.batch);
  if (error) return error;
  sem_init(&self.answered, 0, 0);
  /* The network needs at least 8 particles and a vertex. Padding is zeros, which the masks hide. */
  for (size_t i = 0; i < INPUTS && !error; i++) {
    error =
        conch_batch_set_minimum_length(self.batch, inputs[i].name, inputs[i].of_vertices ? 1 : 8);
  }
  for (size_t jets = 0; jets <= 4 && !error; jets += 2) error = tag_event(client, &self, jets);
  sem_destroy(&self.answered);
  conch_batch_destroy(self.batch);
  return error;
}

static void warn(void *context, const char *message) {
  fprintf((FILE *)context, "warning: %s\n", message);
}

int main(int argc, char **argv) {
  conch_client_options *options = conch_client_options_create();
  conch_client_options_set_fallback(options, argc > 1 ? argv[1] : ".");
  for (int i = 2; i < argc; i++) conch_client_options_add_server(options, argv[i]);
  conch_client_options_set_timeout(options, 30);
  conch_client_options_set_warning_handler(options, warn, stderr);

  conch_client *client;
  conch_error *error = conch_client_create(options, "particlenet_AK4", &client);
  conch_client_options_destroy(options);
  if (!error) error = tag_events(client);
  conch_client_destroy(client);

  int status = error ? EXIT_FAILURE : EXIT_SUCCESS;
  if (error) fprintf(stderr, "error: %s\n", conch_error_get_message(error));
  conch_error_free(error);
  return status;
}
