// OpenSSL reads and writes through a BIO of ours, which points at the caller's bytes for the length
// of one call. So nothing is buffered twice, and an idle connection holds no buffer.
#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "base/memory.h"
#include "net/tls_context.h"

enum {
  RECORD_HEADER_SIZE = 5,  // its last two bytes are the size of the rest
  LARGEST_PLAIN_RECORD = 16 << 10,
  MOST_RECORD_OVERHEAD = 32,
};

struct conch_tls {
  SSL *ssl;
  conch_text input;
  conch_bytes *output;
  size_t header_seen, record_left;  // of the record that is arriving
  bool established, ended, silent;
};

static int read_sealed(BIO *bio, char *room, size_t most, size_t *out_size) {
  conch_text *input = &((conch_tls *)BIO_get_data(bio))->input;
  BIO_clear_retry_flags(bio);
  *out_size = CONCH_MIN(most, input->size);
  if (!*out_size) {
    BIO_set_retry_read(bio);
    return 0;
  }
  memcpy(room, input->data, *out_size);
  *input = (conch_text){input->data + *out_size, input->size - *out_size};
  return 1;
}

static int write_sealed(BIO *bio, const char *data, size_t size, size_t *out_size) {
  conch_bytes_append(((conch_tls *)BIO_get_data(bio))->output, data, size);
  *out_size = size;
  return 1;
}

static long control_sealed(BIO *bio, int command, long number, void *pointer) {
  (void)bio, (void)number, (void)pointer;
  return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *sealed_method(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static BIO_METHOD *method;
  pthread_mutex_lock(&mutex);
  if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "conch"))) {
    BIO_meth_set_read_ex(method, read_sealed);
    BIO_meth_set_write_ex(method, write_sealed);
    BIO_meth_set_ctrl(method, control_sealed);
  }
  BIO_METHOD *made = method;
  pthread_mutex_unlock(&mutex);
  return made;
}

static conch_tls *abandon(conch_tls *tls) {
  ERR_clear_error();
  conch_tls_destroy(tls);
  return NULL;
}

static conch_tls *create(const conch_tls_context *context) {
  conch_tls *tls = conch_calloc(1, sizeof(*tls));
  if (!tls) return NULL;
  tls->ssl = SSL_new(context->ssl);
  const BIO_METHOD *method = tls->ssl ? sealed_method() : NULL;
  BIO *bio = method ? BIO_new(method) : NULL;
  if (!bio) return abandon(tls);
  BIO_set_data(bio, tls);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls->ssl, bio, bio);
  return tls;
}

conch_tls *conch_tls_accept(const conch_tls_context *context) {
  conch_tls *tls = create(context);
  if (tls) SSL_set_accept_state(tls->ssl);
  return tls;
}

static bool expect_host(SSL *ssl, const char *host) {
  X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
  char bare[256];  // without an IPv6 address's zone, or the dot that ends a full name
  size_t size = strcspn(host, "%");
  if (size && host[size - 1] == '.') size--;
  snprintf(bare, sizeof(bare), "%.*s", (int)size, host);
  struct in6_addr address;
  if (inet_pton(AF_INET, bare, &address) == 1 || inet_pton(AF_INET6, bare, &address) == 1) {
    return X509_VERIFY_PARAM_set1_ip_asc(checks, bare) == 1;
  }
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // For OpenSSL, an empty name turns the check off, and one that starts with a dot is a pattern.
  const char *name = size && size < sizeof(bare) && bare[0] != '.' ? bare : "no such host";
  return X509_VERIFY_PARAM_set1_host(checks, name, 0) == 1 &&
         SSL_set_tlsext_host_name(ssl, name) == 1;
}

conch_tls *conch_tls_connect(const conch_tls_context *context, const char *host, bool http2) {
  conch_tls *tls = create(context);
  if (!tls) return NULL;
  SSL_set_connect_state(tls->ssl);
  conch_text name = conch_tls_protocol_name(http2);
  bool ready = expect_host(tls->ssl, host) &&
               SSL_set_alpn_protos(tls->ssl, (const unsigned char *)name.data, name.size) == 0;
  return ready ? tls : abandon(tls);
}

void conch_tls_destroy(conch_tls *tls) {
  if (tls) SSL_free(tls->ssl);
  conch_free(tls);
}

static conch_status fail(conch_tls *tls) {
  tls->silent = true;
  long verdict = SSL_get_verify_result(tls->ssl);
  if (verdict == X509_V_OK) {
    return conch_status_wrap(conch_tls_take_error(CONCH_UNAVAILABLE), "TLS failed");
  }
  ERR_clear_error();
  return conch_fail(CONCH_UNAVAILABLE, "TLS failed: the %s's certificate is refused: %s",
                    SSL_is_server(tls->ssl) ? "client" : "server",
                    X509_verify_cert_error_string(verdict));
}

// OpenSSL has no call that says whether it holds part of a record.
static void follow_records(conch_tls *tls, conch_text sealed) {
  for (size_t at = 0; at < sealed.size;) {
    if (tls->header_seen < RECORD_HEADER_SIZE) {
      tls->record_left = (tls->record_left << 8 | (unsigned char)sealed.data[at++]) & 0xffff;
      tls->header_seen++;
    } else {
      size_t taken = CONCH_MIN(tls->record_left, sealed.size - at);
      tls->record_left -= taken;
      at += taken;
    }
    if (tls->header_seen == RECORD_HEADER_SIZE && !tls->record_left) tls->header_seen = 0;
  }
}

conch_status conch_tls_unseal(conch_tls *tls, conch_text sealed, conch_bytes *out_plain,
                              conch_bytes *out_sealed) {
  follow_records(tls, sealed);
  tls->input = sealed;
  tls->output = out_sealed;
  ERR_clear_error();  // the thread's queue may hold the host program's
  int result = 1;
  while (result == 1) {
    char *room = conch_bytes_reserve(out_plain, tls->input.size + 1);
    if (!room) return conch_out_of_memory();
    size_t size = 0;
    result = SSL_read_ex(tls->ssl, room, out_plain->capacity - out_plain->size, &size);
    out_plain->size += size;
    if (result == 1 && !tls->input.size && !SSL_pending(tls->ssl)) break;
  }
  tls->input = (conch_text){0};
  int error = SSL_get_error(tls->ssl, result);
  if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_ZERO_RETURN) {
    return fail(tls);
  }
  tls->ended |= error == SSL_ERROR_ZERO_RETURN;
  tls->established |= SSL_is_init_finished(tls->ssl) == 1;
  return conch_bytes_status(out_sealed);
}

conch_status conch_tls_seal(conch_tls *tls, conch_text plain, conch_bytes *out_sealed) {
  if (!plain.size) return CONCH_OK;
  size_t records = plain.size / LARGEST_PLAIN_RECORD + 1, written;
  if (!conch_bytes_reserve(out_sealed, plain.size + records * MOST_RECORD_OVERHEAD)) {
    return conch_out_of_memory();
  }
  tls->output = out_sealed;
  ERR_clear_error();
  if (SSL_write_ex(tls->ssl, plain.data, plain.size, &written) != 1) return fail(tls);
  return conch_bytes_status(out_sealed);
}

void conch_tls_seal_end(conch_tls *tls, conch_bytes *out_sealed) {
  if (!tls->established || tls->silent) return;
  tls->silent = true;
  tls->output = out_sealed;
  SSL_shutdown(tls->ssl);
  ERR_clear_error();
}

bool conch_tls_is_established(const conch_tls *tls) {
  return tls->established;
}

bool conch_tls_awaits_peer(const conch_tls *tls) {
  return !tls->established || tls->header_seen;
}

bool conch_tls_has_ended(const conch_tls *tls) {
  return tls->ended;
}
