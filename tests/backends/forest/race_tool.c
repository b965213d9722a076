// forest_race_tool PORT MODEL system|cuda CONCURRENCY REQUESTS FEATURES ROWS ANSWERS
//
// Sends requests of one row through shared memory to a server on loopback. It poisons the output
// before each, and looks at it as soon as the response has come. ROWS and ANSWERS are files of bare
// values. It prints how many rows were right and how many wrong.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "codec/json_writer.h"
#include "device/cuda/ipc.h"
#include "device/queue.h"
#include "tensor/shared_memory.h"

enum { MOST_CLIENTS = 64, OUTPUT_START = 1024, REGION_SIZE = 2048, POISON = 0xff };

static const char *model, *memory;
static size_t port, requests, features, row_size, row_count, answer_size;
static conch_text rows, answers;
static conch_device gpu;  // the CPU, for system shared memory
static atomic_size_t next_request, right_rows, wrong_rows;

static _Noreturn void give_up(const char *reason) {
  fprintf(stderr, "%s\n", reason);
  _exit(2);
}

static void must(conch_status status) {
  if (status) give_up(conch_status_message(status));
}

static int connect_to_server(void) {
  struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
  int server = socket(AF_INET, SOCK_STREAM, 0);
  if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof(address)))
    give_up("no connection");
  setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return server;
}

static void post(int server, const char *path, const char *body) {
  char text[4096];
  int size = snprintf(text, sizeof(text),
                      "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s", path,
                      strlen(body), body);
  if (send(server, text, (size_t)size, MSG_NOSIGNAL) != size) give_up("a request was not sent");
  for (size_t have = 0, whole = SIZE_MAX; have < whole;) {
    ssize_t got = read(server, text + have, sizeof(text) - 1 - have);
    if (got <= 0) give_up("no response");
    text[have += (size_t)got] = '\0';
    const char *end = strstr(text, "\r\n\r\n"), *length = strcasestr(text, "content-length:");
    if (end && length) whole = (size_t)(end + 4 - text) + strtoul(length + 15, NULL, 10);
  }
  if (strncmp(text, "HTTP/1.1 200", 12) != 0) give_up(text);
}

static conch_buffer *register_region(int server, const char *name) {
  conch_buffer *region;
  conch_bytes body = {0};
  conch_bytes_printf(&body, "{\"byte_size\":%d,", REGION_SIZE);
  if (gpu.kind == CONCH_DEVICE_CUDA) {
    char handle[CONCH_CUDA_HANDLE_SIZE];
    must(conch_cuda_ipc_create(&gpu, REGION_SIZE, handle, &region));
    conch_bytes_append_string(&body, "\"device_id\":0,\"raw_handle\":{\"b64\":");
    conch_json_write_base64(&(conch_json_writer){&body}, (conch_text){handle, sizeof(handle)});
    conch_bytes_append_string(&body, "}}");
  } else {
    must(conch_shared_memory_create(REGION_SIZE, &region));
    conch_bytes_printf(&body, "\"offset\":0,\"key\":\"/%s\"}", conch_shared_memory_key(region));
  }
  conch_bytes_append_char(&body, '\0');
  must(conch_bytes_status(&body));
  char path[256];
  snprintf(path, sizeof(path), "/v2/%ssharedmemory/region/%s/register", memory, name);
  post(server, path, conch_bytes_text(&body).data);
  conch_bytes_clear(&body);
  return region;
}

static void *run_client(void *context) {
  (void)context;
  char name[64], path[256], body[1024], contents[REGION_SIZE];
  snprintf(name, sizeof(name), "race_%d", gettid());
  snprintf(path, sizeof(path), "/v2/models/%s/infer", model);
  snprintf(body, sizeof(body),
           "{\"inputs\":[{\"name\":\"input__0\",\"datatype\":\"FP32\",\"shape\":[1,%zu],"
           "\"parameters\":{\"shared_memory_region\":\"%s\",\"shared_memory_byte_size\":%zu}}],"
           "\"outputs\":[{\"name\":\"output__0\",\"parameters\":{\"shared_memory_region\":\"%s\","
           "\"shared_memory_offset\":%d,\"shared_memory_byte_size\":%zu}}]}",
           features, name, row_size, name, OUTPUT_START, answer_size);
  int server = connect_to_server();
  conch_buffer *region = register_region(server, name);
  conch_device_queue *queue;
  must(conch_device_queue_begin(&gpu, &queue));
  conch_device_span all = conch_device_queue_use(queue, region);
  for (size_t request; (request = next_request++) < requests;) {
    size_t row = request % row_count;
    memset(contents, POISON, sizeof(contents));
    memcpy(contents, rows.data + row * row_size, row_size);
    conch_enqueue_write(queue, all, contents);
    must(conch_device_queue_wait(queue));
    post(server, path, body);
    conch_enqueue_download(queue, conch_device_span_part(all, OUTPUT_START, answer_size), contents);
    must(conch_device_queue_wait(queue));
    bool right = memcmp(contents, answers.data + row * answer_size, answer_size) == 0;
    ++*(right ? &right_rows : &wrong_rows);
  }
  conch_device_queue_abandon(queue);
  snprintf(path, sizeof(path), "/v2/%ssharedmemory/region/%s/unregister", memory, name);
  post(server, path, "");
  conch_buffer_release(region);
  close(server);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 9) give_up("wrong arguments");
  port = strtoul(argv[1], NULL, 10);
  model = argv[2];
  memory = argv[3];
  size_t clients = strtoul(argv[4], NULL, 10);
  requests = strtoul(argv[5], NULL, 10);
  features = strtoul(argv[6], NULL, 10);
  row_size = features * sizeof(float);
  must(conch_file_read(argv[7], INT32_MAX, &rows));
  must(conch_file_read(argv[8], INT32_MAX, &answers));
  if (clients > MOST_CLIENTS || !row_size || row_size > CONCH_MIN(rows.size, OUTPUT_START))
    give_up("wrong arguments");
  row_count = rows.size / row_size;
  answer_size = answers.size / row_count;
  if (strcmp(memory, "cuda") == 0) must(conch_device_open(CONCH_DEVICE_CUDA, 0, &gpu));

  pthread_t threads[MOST_CLIENTS];
  for (size_t i = 0; i < clients; i++) {
    if (pthread_create(&threads[i], NULL, run_client, NULL)) give_up("no thread");
  }
  for (size_t i = 0; i < clients; i++) pthread_join(threads[i], NULL);
  printf("%zu right, %zu wrong\n", (size_t)right_rows, (size_t)wrong_rows);
  return 0;
}
