// What tls.c needs of tls_context.c.
#pragma once

#include <openssl/ssl.h>

#include "net/tls.h"

struct conch_tls_context {
  SSL_CTX *ssl;
  conch_tls_files files;
  conch_tls_role role;
  uint64_t stamp;  // of the files as they were last read
  bool failed;     // that reading
  int64_t next_check;
};

// ALPN's name for the protocol, after a byte with its length.
conch_text conch_tls_protocol_name(bool http2);

// Empties the thread's queue of OpenSSL's errors, and gives the first, which is the cause.
CONCH_FAILURE conch_status conch_tls_take_error(conch_code code);
