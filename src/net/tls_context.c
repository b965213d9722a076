#include "net/tls_context.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

// For TLS 1.2, those that HTTP/2 permits: forward secrecy and authenticated encryption.
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

conch_text conch_tls_protocol_name(bool http2) {
  return http2 ? CONCH_TEXT("\x02h2") : CONCH_TEXT("\x08http/1.1");
}

conch_status conch_tls_take_error(conch_code code) {
  unsigned long error = ERR_get_error();
  ERR_clear_error();
  char scratch[128];
  int number = ERR_GET_REASON(error);
  const char *reason = ERR_GET_LIB(error) == ERR_LIB_SYS
                           ? strerror_r(number, scratch, sizeof(scratch))
                           : ERR_reason_error_string(error);
  return conch_fail(code, "%s", reason ? reason : "OpenSSL gives no reason");
}

static conch_status unusable(const char *path, const char *content) {
  return conch_status_wrap(conch_tls_take_error(CONCH_INVALID_ARGUMENT), "cannot use %s as %s",
                           path, content);
}

// Otherwise OpenSSL would ask at the terminal.
static int give_no_passphrase(char *room, int size, int writing, void *context) {
  (void)room, (void)size, (void)writing, (void)context;
  return -1;
}

static conch_status load_identity(SSL_CTX *ssl, const conch_tls_files *files) {
  if (!files->certificate && !files->key) return CONCH_OK;
  if (!files->certificate || !files->key) {
    return conch_invalid("a TLS certificate and its key must come together");
  }
  SSL_CTX_set_default_passwd_cb(ssl, give_no_passphrase);
  if (SSL_CTX_use_certificate_chain_file(ssl, files->certificate) != 1) {
    return unusable(files->certificate, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(ssl, files->key, SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(ssl) != 1) {
    return unusable(files->key, "the certificate's key, in PEM without a passphrase");
  }
  return CONCH_OK;
}

// An OpenSSL that travels with conch looks for the roots where it was built.
static int load_system_roots(SSL_CTX *ssl) {
  static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem"};
  bool told = secure_getenv(X509_get_default_cert_file_env()) ||
              secure_getenv(X509_get_default_cert_dir_env());
  if (!told && access(X509_get_default_cert_dir(), R_OK)) {
    for (size_t i = 0; i < CONCH_COUNT_OF(bundles); i++) {
      if (!access(bundles[i], R_OK)) return SSL_CTX_load_verify_locations(ssl, bundles[i], NULL);
    }
  }
  return SSL_CTX_set_default_verify_paths(ssl);
}

static conch_status load_roots(SSL_CTX *ssl, const char *roots, bool client) {
  if (!roots && !client) return CONCH_OK;
  SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
  // An intermediate certificate that was named as a root is trusted as one.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
  int loaded = roots ? SSL_CTX_load_verify_locations(ssl, roots, NULL) : load_system_roots(ssl);
  if (loaded == 1) return CONCH_OK;
  return unusable(roots ? roots : "the system's store", "PEM root certificates");
}

static int choose_protocol(SSL *ssl, const unsigned char **out_name, unsigned char *out_size,
                           const unsigned char *offered, unsigned size, void *own) {
  (void)ssl;
  const unsigned char *name = own;
  for (unsigned at = 0; at < size; at += 1u + offered[at]) {
    if (size - at <= name[0] || memcmp(offered + at, name, 1u + name[0]) != 0) continue;
    *out_name = name + 1;
    *out_size = name[0];
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static conch_status configure(SSL_CTX *ssl, const conch_tls_context *context) {
  if ((SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION &&
       SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION) != 1) ||
      SSL_CTX_set_cipher_list(ssl, CIPHERS) != 1) {
    return conch_status_wrap(conch_tls_take_error(CONCH_INTERNAL), "cannot set up TLS");
  }
  // No session is resumed, so there is no secret to keep for months, and each connection's
  // certificate is checked afresh.
  SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(ssl, 0);
  SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
  bool client = context->role == CONCH_TLS_CLIENT;
  if (!client) {
    conch_text name = conch_tls_protocol_name(context->role == CONCH_TLS_HTTP2_SERVER);
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, (void *)name.data);
  }
  CONCH_TRY(load_identity(ssl, &context->files));
  return load_roots(ssl, context->files.roots, client);
}

static conch_status load(conch_tls_context *context) {
  ERR_clear_error();
  SSL_CTX *ssl = SSL_CTX_new(TLS_method());
  if (!ssl) return conch_status_wrap(conch_tls_take_error(CONCH_INTERNAL), "cannot set up TLS");
  conch_status status = configure(ssl, context);
  SSL_CTX_free(status ? ssl : context->ssl);
  if (!status) context->ssl = ssl;
  return status;
}

// Changes when a file is written, replaced or reached through another link.
static uint64_t stamp_of(const conch_tls_files *files) {
  const char *paths[] = {files->certificate, files->key, files->roots};
  uint64_t stamp = 0;
  for (size_t i = 0; i < CONCH_COUNT_OF(paths); i++) {
    struct stat file;
    if (!paths[i] || stat(paths[i], &file) != 0) continue;
    uint64_t facts[] = {file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    for (size_t j = 0; j < CONCH_COUNT_OF(facts); j++) stamp = stamp * 1099511628211u + facts[j];
  }
  return stamp;
}

conch_status conch_tls_context_create(const conch_tls_files *files, conch_tls_role role,
                                      conch_tls_context **out_context) {
  conch_tls_context *context = conch_malloc(sizeof(*context));
  if (!context) return conch_out_of_memory();
  *context = (conch_tls_context){.files = *files, .role = role, .stamp = stamp_of(files)};
  conch_status status = load(context);
  if (status) {
    conch_free(context);
    return status;
  }
  *out_context = context;
  return CONCH_OK;
}

conch_status conch_tls_context_refresh(conch_tls_context *context, bool *out_renewed) {
  *out_renewed = false;
  int64_t now = conch_now();
  if (now < context->next_check) return CONCH_OK;
  context->next_check = now + CONCH_SECOND;
  uint64_t stamp = stamp_of(&context->files);
  if (stamp == context->stamp && !context->failed) return CONCH_OK;
  // A failure is tried again, since its cause may pass: a lack of descriptors, say.
  conch_status status = load(context);
  bool told = stamp == context->stamp;
  context->stamp = stamp;
  context->failed = status != CONCH_OK;
  *out_renewed = !status;
  if (!told) return status;
  conch_status_free(status);
  return CONCH_OK;
}

void conch_tls_context_destroy(conch_tls_context *context) {
  if (context) SSL_CTX_free(context->ssl);
  conch_free(context);
}
