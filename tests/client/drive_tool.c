// The public client behind a pipe, for driver.py. Each command is a line of words, which `input`
// follows with bytes. Each answer is "CODE SIZE\n" and then a result or an error's message.
#include <dlfcn.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conch/client.h"

enum { MOST_BATCHES = 256, MOST_RANK = 40 };

static conch_client_options *options;
static conch_client *client;
static conch_batch *batches[MOST_BATCHES], *batch;
static FILE *answer, *warnings;
static char *warning_text;
static size_t warning_size;

static const char *word(void) {
  const char *next = strtok(NULL, " \n");
  return next ? next : "";
}

// -1 is CONCH_ALL_ITEMS.
static int64_t number(void) {
  return strtoll(word(), NULL, 10);
}

static void warn(void *context, const char *message) {
  fprintf(context, "%s\n", message);
}

static conch_error *set_option(void) {
  const char *name = word(), *value = word();
  if (!strcmp(name, "server")) conch_client_options_add_server(options, value);
  if (!strcmp(name, "prefer")) conch_client_options_prefer_server(options, value);
  if (!strcmp(name, "header")) conch_client_options_add_header(options, value, word());
  if (!strcmp(name, "tls")) {
    const char *certificate = word();
    conch_client_options_set_tls(options, value, certificate, word());
  }
  if (!strcmp(name, "fallback")) conch_client_options_set_fallback(options, value);
  if (!strcmp(name, "output")) conch_client_options_add_output(options, value);
  if (!strcmp(name, "compression")) conch_client_options_set_compression(options, value);
  if (!strcmp(name, "timeout")) conch_client_options_set_timeout(options, strtod(value, NULL));
  long long count = strtoll(value, NULL, 10);
  if (!strcmp(name, "version")) conch_client_options_set_version(options, count);
  if (!strcmp(name, "attempts")) conch_client_options_set_attempts(options, (unsigned)count);
  if (!strcmp(name, "threshold")) conch_client_options_set_shared_memory_threshold(options, count);
  return NULL;
}

static void print_model(void *context, const char *server, const char *model, int64_t version) {
  fprintf(context, "%s %s %" PRId64 "\n", server, model, version);
}

static conch_error *discover(void) {
  return conch_client_discover(options, print_model, answer);
}

static conch_error *create(void) {
  conch_error *error = conch_client_create(options, word(), &client);
  const char *name;
  conch_type type;
  for (size_t i = 0; !error && (name = conch_client_describe_output(client, i, &type, NULL, NULL));
       i++) {
    fprintf(answer, "%s %d\n", name, type);
  }
  return error;
}

static conch_error *choose_batch(void) {
  conch_batch **chosen = &batches[number()];
  conch_error *error = *chosen ? NULL : conch_batch_create(client, chosen);
  batch = *chosen;
  return error;
}

static conch_error *reset(void) {
  return conch_batch_reset(batch, (size_t)number());
}

static conch_error *set_mode(void) {
  return conch_batch_set_mode(batch, (conch_batch_mode)number());
}

static conch_error *set_minimum(void) {
  const char *name = word();
  return conch_batch_set_minimum_length(batch, name, number());
}

static conch_error *set_parameter(void) {
  const char *kind = word(), *key = word();
  if (!strcmp(kind, "bool")) return conch_batch_set_bool(batch, key, number());
  if (!strcmp(kind, "int")) return conch_batch_set_integer(batch, key, number());
  if (!strcmp(kind, "float")) return conch_batch_set_real(batch, key, strtod(word(), NULL));
  return conch_batch_set_string(batch, key, word());
}

// The strings each end in NUL.
static conch_error *put_strings(const char *name, size_t item, const int64_t *shape, size_t rank,
                                const char *bytes, size_t size) {
  const char **strings = calloc(size + 1, sizeof(*strings));
  if (!strings) abort();
  for (size_t at = 0, i = 0; at < size; at += strlen(bytes + at) + 1) strings[i++] = bytes + at;
  conch_error *error = conch_batch_input_strings(batch, name, item, shape, rank, strings, NULL);
  free(strings);
  return error;
}

static conch_error *put_input(void) {
  const char *name = word();
  size_t item = (size_t)number();
  conch_type type = (conch_type)number();
  size_t size = (size_t)number(), rank = (size_t)number();
  int64_t shape[MOST_RANK];
  for (size_t axis = 0; axis < rank; axis++) shape[axis] = number();
  char *bytes = malloc(size + 1);
  if (!bytes || fread(bytes, 1, size, stdin) != size) abort();
  void *room = NULL;
  conch_error *error = type == CONCH_STRING
                           ? put_strings(name, item, shape, rank, bytes, size)
                           : conch_batch_input(batch, name, item, type, shape, rank, &room);
  if (room) memcpy(room, bytes, size);
  free(bytes);
  return error;
}

// Copies as a user's own CUDA code would, in the primary context of GPU 0.
static void cuda_copy(const char *function, void *to, const void *from, size_t size) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
  if (!driver || ((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0) ||
      ((int (*)(void *))dlsym(driver, "cuCtxPushCurrent_v2"))(context) ||
      ((int (*)(void *, const void *, size_t, void *))dlsym(driver, function))(to, from, size,
                                                                               NULL) ||
      ((int (*)(void *))dlsym(driver, "cuStreamSynchronize"))(NULL) ||
      ((int (*)(void **))dlsym(driver, "cuCtxPopCurrent_v2"))(&context)) {
    abort();
  }
}

// Fills the room with the bytes that follow, and answers with its address.
static conch_error *take_cuda_room(void) {
  bool input = !strcmp(word(), "input");
  const char *name = word();
  conch_type type = (conch_type)number();
  size_t size = (size_t)number(), rank = (size_t)number();
  int64_t shape[MOST_RANK];
  for (size_t axis = 0; axis < rank; axis++) shape[axis] = number();
  char *bytes = malloc(size + 1);
  if (!bytes || fread(bytes, 1, size, stdin) != size) abort();
  void *room;
  conch_error *error = (input ? conch_batch_cuda_input : conch_batch_cuda_output)(
      batch, name, type, shape, rank, &room);
  if (!error && size) cuda_copy("cuMemcpyHtoDAsync_v2", room, bytes, size);
  fprintf(answer, "%p", room);
  free(bytes);
  return error;
}

static conch_error *read_cuda_room(void) {
  void *room = NULL;
  if (sscanf(word(), "%p", &room) != 1) abort();
  size_t size = (size_t)number();
  char *bytes = malloc(size + 1);
  if (!bytes) abort();
  if (size) cuda_copy("cuMemcpyDtoHAsync_v2", bytes, room, size);
  fwrite(bytes, 1, size, answer);
  free(bytes);
  return NULL;
}

static conch_error *run(void) {
  return conch_client_run(client, batches, (size_t)number());
}

static conch_error *started_error;

static void done(void *context, conch_error *error) {
  started_error = error;
  sem_post(context);
}

static conch_error *start(void) {
  static sem_t finished;
  sem_init(&finished, 0, 0);
  conch_error *error = conch_client_start(client, batches, (size_t)number(), done, &finished);
  if (!error) sem_wait(&finished);
  return error ? error : started_error;
}

// A line with the shape, and then the values.
static conch_error *get_output(void) {
  const char *name = word();
  size_t item = (size_t)number();
  conch_type type = (conch_type)number();
  size_t element_size = (size_t)number(), rank, count;
  const int64_t *shape;
  conch_error *error = conch_batch_output_shape(batch, name, item, &shape, &rank);
  if (error) return error;
  for (size_t axis = 0; axis < rank; axis++) fprintf(answer, "%" PRId64 " ", shape[axis]);
  fputc('\n', answer);
  if (type != CONCH_STRING) {
    const void *values;
    error = conch_batch_output(batch, name, item, type, &values, &count);
    if (!error && (uintptr_t)values % element_size) abort();
    if (!error) fwrite(values, element_size, count, answer);
    return error;
  }
  const char *const *strings;
  const size_t *sizes;
  error = conch_batch_output_strings(batch, name, item, &strings, &sizes, &count);
  for (size_t i = 0; i < count; i++) fprintf(answer, "%.*s%c", (int)sizes[i], strings[i], 0);
  return error;
}

static conch_error *get_origin(void) {
  size_t item = (size_t)number();
  for (int field = CONCH_ORIGIN_SERVER; field <= CONCH_ORIGIN_DEVICE; field++) {
    const char *text = conch_batch_origin(batch, item, (conch_origin_field)field);
    fprintf(answer, "%s\n", text ? text : "");
  }
  return NULL;
}

static conch_error *get_warnings(void) {
  fflush(warnings);
  fwrite(warning_text, 1, warning_size, answer);
  return NULL;
}

static conch_error *obey(const char *name) {
  static const struct {
    const char *name;
    conch_error *(*run)(void);
  } commands[] = {
      {"option", set_option},
      {"discover", discover},
      {"create", create},
      {"batch", choose_batch},
      {"reset", reset},
      {"mode", set_mode},
      {"minimum", set_minimum},
      {"parameter", set_parameter},
      {"input", put_input},
      {"run", run},
      {"start", start},
      {"output", get_output},
      {"origin", get_origin},
      {"warnings", get_warnings},
      {"cuda_room", take_cuda_room},
      {"cuda_read", read_cuda_room},
  };
  for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
    if (!strcmp(name, commands[i].name)) return commands[i].run();
  }
  abort();
}

int main(void) {
  warnings = open_memstream(&warning_text, &warning_size);
  options = conch_client_options_create();
  conch_client_options_set_warning_handler(options, warn, warnings);
  for (char line[4096]; fgets(line, sizeof(line), stdin);) {
    char *text;
    size_t size;
    answer = open_memstream(&text, &size);
    conch_error *error = obey(strtok(line, " \n"));
    fclose(answer);
    const char *message = conch_error_get_message(error);
    if (error) size = strlen(message);
    printf("%d %zu\n", conch_error_get_code(error), size);
    fwrite(error ? message : text, 1, size, stdout);
    fflush(stdout);
    conch_error_free(error);
    free(text);
  }
  for (size_t i = 0; i < MOST_BATCHES; i++) conch_batch_destroy(batches[i]);
  conch_client_destroy(client);
  conch_client_options_destroy(options);
  fclose(warnings);
  free(warning_text);
  return 0;
}
