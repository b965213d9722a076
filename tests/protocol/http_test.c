#include "protocol/http.h"

#include "protocol/http_grammar.h"
#include "protocol/samples.h"

#define POST "POST /a HTTP/1.1\r\nHost: x\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

typedef struct outcome {
  int refusal;  // -1 if more input is needed
  size_t consumed, body_size;
  conch_http_head head;
  char body[2048];
} outcome;

static bool refused(conch_status status, const conch_http_parser *parser, outcome *result) {
  if (status) result->refusal = parser->refusal;
  conch_status_free(status);
  return result->refusal > 0;
}

// Reads one request whose bytes arrive as `first`, then `step` at a time.
static outcome receive(conch_http_parser parser, conch_text input, size_t first, size_t step) {
  outcome result = {.refusal = -1};
  for (size_t arrived = CONCH_MIN(first, input.size);;
       arrived = CONCH_MIN(arrived + step, input.size)) {
    if (!result.consumed && refused(conch_http_read_head(&parser, (conch_text){input.data, arrived},
                                                         &result.head, &result.consumed),
                                    &parser, &result)) {
      return result;
    }
    bool done = result.consumed && !result.head.chunked;
    while (result.consumed && result.consumed < arrived && !done) {
      conch_text rest = {input.data + result.consumed, arrived - result.consumed}, run;
      if (refused(conch_http_read_chunks(&parser, &rest, &run, &done), &parser, &result)) {
        return result;
      }
      memcpy(result.body + result.body_size, run.data, run.size);
      result.body_size += run.size;
      result.consumed = arrived - rest.size;
    }
    if (done) result.refusal = 0;
    if (done || arrived == input.size) return result;
  }
}

static void assert_same(const outcome *split, const outcome *unsplit) {
  // An error in a head that never ends may be noticed only once it does.
  if (split->refusal < 0 && unsplit->refusal > 0 && !split->consumed) return;
  assert_int_equal(split->refusal, unsplit->refusal);
  if (split->refusal) return;
  assert_int_equal(split->consumed, unsplit->consumed);
  assert_true(conch_text_equal(split->head.path, unsplit->head.path));
  assert_int_equal(split->head.content_length, unsplit->head.content_length);
  assert_true(conch_text_equal((conch_text){split->body, split->body_size},
                               (conch_text){unsplit->body, unsplit->body_size}));
}

static outcome parse_limited(conch_http_parser parser, conch_text input) {
  outcome unsplit = receive(parser, input, input.size, 1);
  for (size_t first = 0; first <= input.size; first++) {
    outcome split =
        first ? receive(parser, input, first, input.size) : receive(parser, input, 1, 1);
    assert_int_equal(split.refusal, unsplit.refusal);
    assert_same(&split, &unsplit);
  }
  return unsplit;
}

// Also checks that a split at any byte, or at every byte, makes no difference.
static outcome parse(const char *input) {
  return parse_limited((conch_http_parser){0}, conch_text_of(input));
}

static const char typical[] =
    "POST /v2/models/a%20b/infer?x=1 HTTP/1.1\r\nHost: localhost:8000\r\nUser-Agent: "
    "caf\xc3\xa9\r\n"
    "inference-header-content-length:17\r\nCONTENT-LENGTH: \t 0042 \r\nContent-Encoding: GZip\r\n"
    "Accept-Encoding: br, deflate\r\nExpect: 100-Continue\r\nX-Empty:\r\n\r\nbody";

TEST(reads_a_head) {
  outcome got = parse(typical);
  assert_int_equal(got.refusal, 0);
  assert_int_equal(got.consumed, strlen(typical) - 4);
  assert_int_equal(got.head.verb, CONCH_HTTP_POST);
  assert_text(got.head.path, "/v2/models/a%20b/infer");
  assert_int_equal(got.head.json_size, 17);
  assert_int_equal(got.head.content_length, 42);
  assert_int_equal(got.head.content_encoding, CONCH_COMPRESSION_GZIP);
  assert_int_equal(got.head.accepted_encoding, CONCH_COMPRESSION_DEFLATE);
  assert_true(got.head.keep_alive && got.head.expects_continue && !got.head.unknown_encoding);
  assert_text(conch_http_field(&got.head, "host"), "localhost:8000");
  assert_non_null(conch_http_field(&got.head, "x-empty").data);
  assert_null(conch_http_field(&got.head, "x").data);
}

TEST(reads_request_lines) {
  assert_int_equal(parse("GET / HTTP/1.1\r\n\r\n").head.json_size, CONCH_HTTP_ABSENT);
  assert_int_equal(parse("\r\nGET / HTTP/1.1\r\n\r\n").head.verb, CONCH_HTTP_GET);
  assert_int_equal(parse("HEAD / HTTP/1.1\r\n\r\n").head.verb, CONCH_HTTP_HEAD);
  assert_int_equal(parse("get / HTTP/1.1\r\n\r\n").head.verb, CONCH_HTTP_OTHER);
  assert_text(parse("GET http://host:1/v2?a=/b HTTP/1.1\r\n\r\n").head.path, "/v2");
  assert_text(parse("GET http://host HTTP/1.1\r\n\r\n").head.path, "/");
  assert_text(parse("GET /a://b/c HTTP/1.1\r\n\r\n").head.path, "/a://b/c");
}

TEST(knows_when_to_keep_the_connection) {
  assert_false(parse(POST "Connection: TE, Close\r\n\r\n").head.keep_alive);
  assert_false(parse("GET / HTTP/1.0\r\n\r\n").head.keep_alive);
  outcome old = parse("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\nExpect: 100-continue\r\n\r\n");
  assert_true(old.head.keep_alive && old.head.is_http_1_0 && !old.head.expects_continue);
}

TEST(notes_an_unknown_encoding) {
  assert_true(parse(POST "Content-Encoding: br\r\n\r\n").head.unknown_encoding);
  assert_true(parse(POST "Content-Encoding: gzip, gzip\r\n\r\n").head.unknown_encoding);
  assert_true(
      parse(POST "Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n").head.unknown_encoding);
}

static const char chunked[] =
    CHUNKED "5;a=\"b\"\r\nhello\r\n00B\r\n\r\n0\r\n\r\nabcd\r\n0\r\nSum: 1\r\n\r\nGET";

TEST(reads_chunks) {
  outcome got = parse(chunked);
  assert_int_equal(got.refusal, 0);
  assert_text(((conch_text){got.body, got.body_size}), "hello\r\n0\r\n\r\nabcd");
  assert_int_equal(got.consumed, strlen(chunked) - 3);
}

TEST(refuses_what_could_be_framed_two_ways) {
  static const struct {
    int refusal;
    const char *input;
  } cases[] = {
      {400, POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"},
      {400, POST "Content-Length: 1, 1\r\n\r\n"},
      {400, POST "Content-Length: +1\r\n\r\n"},
      {400, POST "Content-Length: -1\r\n\r\n"},
      {400, POST "Content-Length: 0x1\r\n\r\n"},
      {400, POST "Content-Length:\r\n\r\n"},
      {400, POST "Content-Length : 1\r\n\r\n"},
      {400, POST "Content-Length: 18446744073709551617\r\n\r\n"},
      {400, POST "Content-Length: 67108865\r\n\r\n"},
      {400, POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"},
      {400, POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n"},
      {400, POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n"},
      {501, POST "Transfer-Encoding: gzip, chunked\r\n\r\n"},
      {501, POST "Transfer-Encoding: identity\r\n\r\n"},
      {400, POST "Transfer-Encoding:\vchunked\r\n\r\n"},
      {400, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"},
      {400, POST "A: b\r\n c\r\n\r\n"},
      {400, POST "A: b\nContent-Length: 1\r\n\r\n"},
      {400, POST "A: b\rContent-Length: 1\r\n\r\n"},
      {400, POST "A: a long value with \x7f in it\r\n\r\n"},
      {400, POST ": b\r\n\r\n"},
      {400, POST "A\r\n\r\n"},
      {400, POST "Host: y\r\n\r\n"},
      {400, POST "Inference-Header-Content-Length: -1\r\n\r\n"},
      {400,
       POST "Inference-Header-Content-Length: 1\r\nInference-Header-Content-Length: 2\r\n\r\n"},
      {417, POST "Expect: a miracle\r\n\r\n"},
      {400, "GET / HTTP/1.1\n\n"},
      {400, "GET  / HTTP/1.1\r\n\r\n"},
      {400, "GET /a\tb HTTP/1.1\r\n\r\n"},
      {400, "GET / HTTP/1.1 \r\n\r\n"},
      {400, "GET /\r\n\r\n"},
      {400, "\r\n\r\n"},
      {505, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"},
      {400, CHUNKED "\r\n"},
      {400, CHUNKED "-1\r\n"},
      {400, CHUNKED "0x1\r\n"},
      {400, CHUNKED "1 \r\n"},
      {400, CHUNKED "1\na\r\n"},
      {400, CHUNKED "1;a\nb\r\n"},
      {400, CHUNKED "1\r\nab\r\n"},
      {400, CHUNKED "1\r\na\n"},
      {400, CHUNKED "10000000000000001\r\n"},
      {400, CHUNKED "0\r\nGET / HTTP/1.1\r\n\r\n"},
      {400, CHUNKED "0\r\n\n"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    int refusal = parse(cases[i].input).refusal;
    if (refusal != cases[i].refusal) fail_msg("%d for %s", refusal, cases[i].input);
  }
}

TEST(refuses_a_tls_greeting_at_once) {
  assert_int_equal(receive((conch_http_parser){0}, CONCH_TEXT("\x16\3\1"), 3, 1).refusal, 400);
}

TEST(holds_to_its_limits) {
  conch_text head = CONCH_TEXT(POST "Content-Length: 10\r\n\r\n");
  assert_int_equal(parse_limited((conch_http_parser){head.size, 10}, head).refusal, 0);
  assert_int_equal(parse_limited((conch_http_parser){head.size - 1, 10}, head).refusal, 431);
  assert_int_equal(parse_limited((conch_http_parser){head.size, 9}, head).refusal, 400);
  assert_int_equal(parse_limited((conch_http_parser){0, 16}, conch_text_of(chunked)).refusal, 0);
  assert_int_equal(parse_limited((conch_http_parser){0, 15}, conch_text_of(chunked)).refusal, 400);
  conch_text huge = CONCH_TEXT(CHUNKED "10000000000000001\r\n");
  assert_int_equal(parse_limited((conch_http_parser){0, SIZE_MAX}, huge).refusal, 400);
}

TEST(refuses_framing_without_end) {
  static const char *const starts[] = {CHUNKED, CHUNKED "1;", CHUNKED "0\r\nA:"};
  for (size_t i = 0; i < CONCH_COUNT_OF(starts); i++) {
    char input[300];
    memset(input, '0', sizeof(input));
    memcpy(input, starts[i], strlen(starts[i]));
    outcome got = parse_limited((conch_http_parser){100}, (conch_text){input, sizeof(input)});
    assert_int_equal(got.refusal, 431);
  }
}

TEST(starts_afresh_after_each_request) {
  conch_http_parser parser = {.body_limit = 1};
  for (int i = 0; i < 3; i++) {
    conch_http_head head;
    size_t size;
    assert_ok(conch_http_read_head(&parser, CONCH_TEXT("POST /"), &head, &size));
    assert_ok(conch_http_read_head(&parser, CONCH_TEXT(CHUNKED), &head, &size));
    assert_int_equal(size, strlen(CHUNKED));
    conch_text rest = CONCH_TEXT("1\r\na\r\n0\r\n\r\n"), run;
    bool done;
    assert_ok(conch_http_read_chunks(&parser, &rest, &run, &done));
    assert_text(run, "a");
    assert_ok(conch_http_read_chunks(&parser, &rest, &run, &done));
    assert_true(done);
  }
}

static void check_damaged(conch_text input) {
  outcome unsplit = receive((conch_http_parser){0}, input, input.size, 1);
  outcome split = receive((conch_http_parser){0}, input, 1, 1);
  assert_same(&split, &unsplit);
  assert_true(unsplit.consumed <= input.size);
}

TEST(survives_damage) {
  for_each_damaged(conch_text_of(typical), 20000, check_damaged);
  for_each_damaged(conch_text_of(chunked), 20000, check_damaged);
}

TEST(knows_the_characters_of_tokens) {
  for (int c = 0; c < 256; c++) {
    bool alphanumeric = (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
    assert_int_equal(conch_http_is_token((char)c),
                     alphanumeric || (c && strchr("!#$%&'*+-.^_`|~", c)));
  }
}

TEST(chooses_an_encoding) {
  static const char *const cases[][2] = {
      {"", "identity"},
      {"br, *", "identity"},
      {"gzip, deflate", "gzip"},
      {"deflate,gzip", "deflate"},
      {"gzip;q=0.5, deflate ; Q=0.8", "deflate"},
      {"gzip;q=0", "identity"},
      {"gzip;q=nonsense", "identity"},
      {"identity, gzip", "identity"},
      {"identity;q=0.1, GZIP", "gzip"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    conch_compression chosen = conch_http_choose_encoding(conch_text_of(cases[i][0]));
    assert_string_equal(conch_compression_name(chosen), cases[i][1]);
  }
}

TEST(writes_replies) {
  conch_bytes bytes = {0};
  conch_http_write_head(&(conch_http_reply){200, CONCH_HTTP_BINARY, .content_length = 12,
                                            .content_encoding = CONCH_COMPRESSION_GZIP,
                                            .json_size = 7, .keep_alive = true},
                        &bytes);
  conch_http_write_head(&(conch_http_reply){405, .allow = "POST"}, &bytes);
  conch_http_write_head(&(conch_http_reply){200, .keep_alive = true, .to_http_1_0 = true}, &bytes);
  conch_status error = conch_invalid("a \"b\"\n\xff");
  conch_http_write_error(error, &bytes);
  conch_status_free(error);
  assert_text(conch_bytes_text(&bytes),
              "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\n"
              "Content-Encoding: gzip\r\nInference-Header-Content-Length: 7\r\n"
              "Content-Length: 12\r\n\r\n"
              "HTTP/1.1 405 Method Not Allowed\r\nAllow: POST\r\nConnection: close\r\n"
              "Content-Length: 0\r\n\r\n"
              "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n"
              "{\"error\":\"a \\\"b\\\"\\n\xef\xbf\xbd\"}");
  conch_bytes_clear(&bytes);
}

TEST(maps_codes_to_statuses) {
  static const int cases[][2] = {
      {CONCH_INVALID_ARGUMENT, 400},   {CONCH_CANCELLED, 400},   {CONCH_ALREADY_EXISTS, 400},
      {CONCH_NOT_FOUND, 404},          {CONCH_INTERNAL, 500},    {CONCH_UNSUPPORTED, 501},
      {CONCH_RESOURCE_EXHAUSTED, 503}, {CONCH_UNAVAILABLE, 503}, {CONCH_DEADLINE_EXCEEDED, 504},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_int_equal(conch_http_status_of((conch_code)cases[i][0]), cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_a_head),
      cmocka_unit_test(reads_request_lines),
      cmocka_unit_test(knows_when_to_keep_the_connection),
      cmocka_unit_test(notes_an_unknown_encoding),
      cmocka_unit_test(reads_chunks),
      cmocka_unit_test(refuses_what_could_be_framed_two_ways),
      cmocka_unit_test(refuses_a_tls_greeting_at_once),
      cmocka_unit_test(holds_to_its_limits),
      cmocka_unit_test(refuses_framing_without_end),
      cmocka_unit_test(starts_afresh_after_each_request),
      cmocka_unit_test(survives_damage),
      cmocka_unit_test(knows_the_characters_of_tokens),
      cmocka_unit_test(chooses_an_encoding),
      cmocka_unit_test(writes_replies),
      cmocka_unit_test(maps_codes_to_statuses),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
