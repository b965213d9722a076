/* Classifies three flowers, on a server if one answers and otherwise in this process.
 *
 *   rows examples/models [grpc://localhost:8001]
 */
#include <conch/client.h>
#include <stdio.h>
#include <stdlib.h>

static void check(conch_error *error) {
  if (!error) return;
  fprintf(stderr, "error: %s\n", conch_error_get_message(error));
  conch_error_free(error);
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  static const float flowers[3][4] = {
      {5.1f, 3.5f, 1.4f, 0.2f}, {5.9f, 3.0f, 4.2f, 1.5f}, {6.7f, 3.0f, 5.2f, 2.3f}};

  conch_client_options *options = conch_client_options_create();
  conch_client_options_set_fallback(options, argc > 1 ? argv[1] : "examples/models");
  for (int i = 2; i < argc; i++) conch_client_options_add_server(options, argv[i]);
  conch_client *client;
  conch_error *error = conch_client_create(options, "iris", &client);
  conch_client_options_destroy(options);
  check(error);

  conch_batch *batch;
  check(conch_batch_create(client, &batch));
  check(conch_batch_reset(batch, 3));
  check(conch_batch_borrow_input(batch, "input__0", CONCH_ALL_ITEMS, CONCH_FP32, NULL, 0, flowers));
  check(conch_client_run(client, &batch, 1));

  for (size_t item = 0; item < 3; item++) {
    const void *values;
    size_t count, best = 0;
    check(conch_batch_output(batch, "output__0", item, CONCH_FP32, &values, &count));
    const float *scores = (const float *)values;
    for (size_t i = 1; i < count; i++) best = scores[i] > scores[best] ? i : best;
    printf("flower %zu is of class %zu, says %s\n", item, best,
           conch_batch_origin(batch, item, CONCH_ORIGIN_SERVER));
  }

  conch_batch_destroy(batch);
  conch_client_destroy(client);
  return EXIT_SUCCESS;
}
