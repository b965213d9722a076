// A head nearly always arrives whole, so it is parsed in one pass that keeps no state. One that is
// cut short is not parsed again until the new bytes hold its end, or something that is refused.
#include "codec/number.h"
#include "protocol/http.h"
#include "protocol/http_grammar.h"

typedef struct head_reader {
  conch_http_parser *parser;
  conch_http_head *head;
  const char *at, *end;
  bool cut_short;
  bool has_length, has_host, has_encoding, closes, asks_keep_alive;
} head_reader;

static conch_status malformed(head_reader *reader, const char *reason) {
  return conch_http_refuse(reader->parser, 400, reason);
}

// Marks those of eight bytes that are below a space or DEL. Only the lowest mark is sure.
static uint64_t mark_controls(uint64_t word) {
  const uint64_t ones = UINT64_MAX / 255;
  uint64_t del = word ^ ones * 0x7f;
  return (((word - ones * ' ') & ~word) | ((del - ones) & ~del)) & ones * 0x80;
}

static const char *skip_text(const char *at, const char *end) {
  for (uint64_t word; end - at >= 8; at += 8) {
    memcpy(&word, at, 8);
    uint64_t marks = mark_controls(word);
    if (!marks) continue;
    at += __builtin_ctzll(marks) / 8;
    break;
  }
  while (at < end && conch_http_is_text(*at)) at++;
  return at;
}

// Takes the next line, without its CRLF, or sets `cut_short`.
static conch_status take_line(head_reader *reader, conch_text *out_line) {
  const char *stop = skip_text(reader->at, reader->end);
  *out_line = (conch_text){reader->at, (size_t)(stop - reader->at)};
  if (reader->end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n') {
    reader->at = stop + 2;
  } else if (stop == reader->end || (*stop == '\r' && stop + 1 == reader->end)) {
    reader->cut_short = true;
  } else {
    return malformed(reader, "not HTTP/1.1: a control character, or a line that ends without CRLF");
  }
  return CONCH_OK;
}

// Takes a token and the separator after it. Empty if they are not there.
static conch_text take_token(conch_text *line, char separator) {
  size_t size = 0;
  while (size < line->size && conch_http_is_token(line->data[size])) size++;
  if (size == line->size || line->data[size] != separator) return (conch_text){0};
  conch_text token = {line->data, size};
  *line = (conch_text){line->data + size + 1, line->size - size - 1};
  return token;
}

static conch_http_verb verb_of(conch_text name) {
  if (conch_text_is(name, "POST")) return CONCH_HTTP_POST;
  if (conch_text_is(name, "GET")) return CONCH_HTTP_GET;
  return conch_text_is(name, "HEAD") ? CONCH_HTTP_HEAD : CONCH_HTTP_OTHER;
}

static conch_text path_of(conch_text target) {
  conch_text path = conch_text_cut(&target, '?');
  if (!path.size || path.data[0] == '/') return path;
  // What a client sends to a proxy: "http://host/path".
  const char *host = memmem(path.data, path.size, "://", 3), *end = path.data + path.size;
  if (!host) return path;
  const char *slash = memchr(host + 3, '/', (size_t)(end - host - 3));
  return slash ? (conch_text){slash, (size_t)(end - slash)} : CONCH_TEXT("/");
}

static conch_status read_request_line(head_reader *reader, conch_text line) {
  conch_text verb = take_token(&line, ' ');
  conch_text target = conch_text_cut(&line, ' ');
  if (!verb.size || !target.size || memchr(target.data, '\t', target.size)) {
    return malformed(reader, "the request line is not 'METHOD PATH HTTP/1.1'");
  }
  if (!conch_text_is(line, "HTTP/1.1")) {
    if (line.size != 8 || !conch_text_starts_with(line, "HTTP/")) {
      return malformed(reader, "the request line is not 'METHOD PATH HTTP/1.1'");
    }
    if (!conch_text_is(line, "HTTP/1.0")) {
      return conch_http_refuse(reader->parser, 505, "this port speaks HTTP/1.1; gRPC has its own");
    }
    reader->head->is_http_1_0 = true;
  }
  reader->head->verb = verb_of(verb);
  reader->head->path = path_of(target);
  return CONCH_OK;
}

// Digits alone. One that does not fit gives INT64_MAX, which is above every limit.
static bool parse_length(conch_text value, int64_t *out_length) {
  int64_t length = 0;
  for (size_t i = 0; i < value.size; i++) {
    if (value.data[i] < '0' || value.data[i] > '9') return false;
    length = length < INT64_MAX / 10 ? length * 10 + (value.data[i] - '0') : INT64_MAX;
  }
  *out_length = length;
  return value.size > 0;
}

static conch_status read_content_length(head_reader *reader, conch_text value) {
  int64_t length;
  if (reader->has_length || !parse_length(value, &length)) {
    return malformed(reader, "Content-Length must be one decimal number");
  }
  if ((uint64_t)length > conch_http_body_limit(reader->parser) || length == INT64_MAX) {
    return conch_http_refuse_size(reader->parser);
  }
  reader->has_length = true;
  reader->head->content_length = (size_t)length;
  return CONCH_OK;
}

static conch_status read_json_size(head_reader *reader, conch_text value) {
  int64_t *size = &reader->head->json_size;
  if (*size == CONCH_HTTP_ABSENT && parse_length(value, size)) return CONCH_OK;
  return malformed(reader, "Inference-Header-Content-Length must be one decimal number");
}

static conch_status read_transfer_encoding(head_reader *reader, conch_text value) {
  if (reader->head->chunked || reader->head->is_http_1_0) {
    return malformed(reader, "Transfer-Encoding may be given once, and needs HTTP/1.1");
  }
  if (!conch_text_is_caseless(value, "chunked")) {
    return conch_http_refuse(reader->parser, 501, "the only Transfer-Encoding is 'chunked'");
  }
  reader->head->chunked = true;
  return CONCH_OK;
}

static conch_status read_expectation(head_reader *reader, conch_text value) {
  if (!conch_text_is_caseless(value, "100-continue")) {
    return conch_http_refuse(reader->parser, 417, "the only Expect is '100-continue'");
  }
  reader->head->expects_continue = !reader->head->is_http_1_0;
  return CONCH_OK;
}

static void read_connection(head_reader *reader, conch_text options) {
  while (options.size) {
    conch_text option = conch_text_trim(conch_text_cut(&options, ','));
    reader->closes |= conch_text_is_caseless(option, "close");
    reader->asks_keep_alive |= conch_text_is_caseless(option, "keep-alive");
  }
}

static void read_content_encoding(head_reader *reader, conch_text value) {
  conch_http_head *head = reader->head;
  if (!value.size) return;
  head->unknown_encoding =
      reader->has_encoding || !conch_compression_parse(value, &head->content_encoding);
  reader->has_encoding = true;
}

// Whether the line starts with `name`, in any case; if so, leaves only the value. Setting one bit
// lowers a letter, and turns nothing else that a line may hold into a letter, hyphen or colon.
static inline bool take_name(conch_text *line, conch_text name) {
  if (line->size < name.size || line->data[name.size - 1] != ':') return false;
  uint32_t difference = 0;
  for (size_t i = 0; i < name.size; i += 4) {
    uint32_t given, known;
    memcpy(&given, line->data + CONCH_MIN(i, name.size - 4), 4);
    memcpy(&known, name.data + CONCH_MIN(i, name.size - 4), 4);
    difference |= (given | 0x20202020) ^ known;
  }
  if (difference) return false;
  *line = conch_text_trim((conch_text){line->data + name.size, line->size - name.size});
  return true;
}

static conch_status read_field(head_reader *reader, conch_text line) {
  if (take_name(&line, CONCH_TEXT("content-length:"))) return read_content_length(reader, line);
  if (take_name(&line, CONCH_TEXT("inference-header-content-length:"))) {
    return read_json_size(reader, line);
  }
  if (take_name(&line, CONCH_TEXT("transfer-encoding:")))
    return read_transfer_encoding(reader, line);
  if (take_name(&line, CONCH_TEXT("expect:"))) return read_expectation(reader, line);
  if (take_name(&line, CONCH_TEXT("host:"))) {
    if (reader->has_host) return malformed(reader, "Host may be given once");
    reader->has_host = true;
  } else if (take_name(&line, CONCH_TEXT("connection:"))) {
    read_connection(reader, line);
  } else if (take_name(&line, CONCH_TEXT("content-encoding:"))) {
    read_content_encoding(reader, line);
  } else if (take_name(&line, CONCH_TEXT("accept-encoding:"))) {
    reader->head->accepted_encoding = conch_http_choose_encoding(line);
  } else if (!take_token(&line, ':').size) {
    return malformed(reader, "a header line is not 'Name: value'");
  }
  return CONCH_OK;
}

static conch_status read_lines(head_reader *reader) {
  conch_http_head *head = reader->head;
  conch_text line;
  CONCH_TRY(take_line(reader, &line));
  // Some clients follow a body with an empty line.
  if (!line.size && !reader->cut_short) CONCH_TRY(take_line(reader, &line));
  if (reader->cut_short) return CONCH_OK;
  CONCH_TRY(read_request_line(reader, line));
  head->fields.data = reader->at;
  for (;;) {
    CONCH_TRY(take_line(reader, &line));
    if (reader->cut_short) return CONCH_OK;
    if (!line.size) break;
    CONCH_TRY(read_field(reader, line));
  }
  head->fields.size = (size_t)(line.data - head->fields.data);
  head->keep_alive = !reader->closes && (!head->is_http_1_0 || reader->asks_keep_alive);
  if (head->chunked && reader->has_length) {
    return malformed(reader, "Content-Length and Transfer-Encoding exclude each other");
  }
  return CONCH_OK;
}

// Whether the bytes from `start` on hold the end of a head, or a bare line feed.
static bool may_end(conch_text input, size_t start) {
  for (size_t i = start; i < input.size; i++) {
    if (input.data[i] != '\n') continue;
    if (i < 2 || input.data[i - 1] != '\r' || input.data[i - 2] == '\n') return true;
  }
  return false;
}

conch_status conch_http_read_head(conch_http_parser *parser, conch_text input,
                                  conch_http_head *out_head, size_t *out_size) {
  *out_size = 0;
  if (!input.size) return CONCH_OK;
  size_t limit = conch_http_head_limit(parser), searched = parser->searched;
  input.size = CONCH_MIN(input.size, limit);
  parser->searched = input.size;
  if (searched && input.size < limit && !may_end(input, searched)) return CONCH_OK;

  *out_head = (conch_http_head){.json_size = CONCH_HTTP_ABSENT};
  head_reader reader = {parser, out_head, input.data, input.data + input.size};
  CONCH_TRY(read_lines(&reader));
  if (!reader.cut_short) {
    *parser = (conch_http_parser){parser->head_limit, parser->body_limit};
    *out_size = (size_t)(reader.at - input.data);
  } else if (input.size == limit) {
    parser->refusal = 431;
    return conch_invalid("the request's head is above the limit of %zu bytes", limit);
  }
  return CONCH_OK;
}

conch_text conch_http_field(const conch_http_head *head, const char *name) {
  for (conch_text lines = head->fields; lines.size;) {
    conch_text line = conch_text_cut(&lines, '\n');
    if (conch_text_is_caseless(conch_text_cut(&line, ':'), name)) return conch_text_trim(line);
  }
  return (conch_text){0};
}

// The q among an entry's parameters; 0 if it is not a number.
static float weight_of(conch_text parameters) {
  float weight = 1;
  while (parameters.size) {
    conch_text value = conch_text_cut(&parameters, ';');
    if (conch_text_is_caseless(conch_text_trim(conch_text_cut(&value, '=')), "q")) {
      conch_parse_float(conch_text_trim(value), &weight);
    }
  }
  return weight;
}

conch_compression conch_http_choose_encoding(conch_text accepted) {
  conch_compression best = CONCH_COMPRESSION_NONE, candidate;
  float best_weight = 0;
  while (accepted.size) {
    conch_text entry = conch_text_cut(&accepted, ',');
    conch_text name = conch_text_trim(conch_text_cut(&entry, ';'));
    float weight = conch_compression_parse(name, &candidate) ? weight_of(entry) : 0;
    if (weight > best_weight) {
      best = candidate;
      best_weight = weight;
    }
  }
  return best;
}
