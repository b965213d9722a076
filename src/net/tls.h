// TLS 1.2 and 1.3, by OpenSSL, as bytes: the owner of the socket moves what is sealed. For both
// ends. Nothing of OpenSSL's is set up until a context is made.
#pragma once

#include <stdbool.h>

#include "base/bytes.h"
#include "base/status.h"

// The paths of PEM files. NULL means none.
typedef struct conch_tls_files {
  const char *certificate;  // this end's, followed by any intermediate ones
  const char *key;          // without a passphrase
  // Who may vouch for the peer. Without them a server asks for no certificate, and a client trusts
  // the system's authorities.
  const char *roots;
} conch_tls_files;

typedef enum conch_tls_role {
  CONCH_TLS_CLIENT,
  CONCH_TLS_HTTP1_SERVER,
  CONCH_TLS_HTTP2_SERVER,
} conch_tls_role;

// What the connections of one end have in common. They may outlive it.
typedef struct conch_tls_context conch_tls_context;

// The paths are borrowed for the context's life.
conch_status conch_tls_context_create(const conch_tls_files *files, conch_tls_role role,
                                      conch_tls_context **out_context);
// Reads the files again if they have changed, which it checks at most once a second. If they are
// unusable it says so, once, and stays as it was.
conch_status conch_tls_context_refresh(conch_tls_context *context, bool *out_renewed);
// `context` may be NULL.
void conch_tls_context_destroy(conch_tls_context *context);

// One connection, for one thread at a time. Errors are CONCH_UNAVAILABLE, and final.
typedef struct conch_tls conch_tls;

// NULL without memory.
conch_tls *conch_tls_accept(const conch_tls_context *context);
// The server's certificate must name `host`, which is a name or an address. The first
// conch_tls_unseal, of no bytes, starts the handshake.
conch_tls *conch_tls_connect(const conch_tls_context *context, const char *host, bool http2);
// `tls` may be NULL.
void conch_tls_destroy(conch_tls *tls);

// Takes all of `sealed`, which may end anywhere, and appends what it holds to `out_plain`. What TLS
// itself has to say goes to `out_sealed`, and should be sent after a failure too.
conch_status conch_tls_unseal(conch_tls *tls, conch_text sealed, conch_bytes *out_plain,
                              conch_bytes *out_sealed);
// Once established.
conch_status conch_tls_seal(conch_tls *tls, conch_text plain, conch_bytes *out_sealed);
// Says that nothing more will be sealed, unless it has already, or cannot.
void conch_tls_seal_end(conch_tls *tls, conch_bytes *out_sealed);

bool conch_tls_is_established(const conch_tls *tls);
// Whether the peer owes the rest of the handshake or of a record.
bool conch_tls_awaits_peer(const conch_tls *tls);
// Whether the peer has said that it will send no more.
bool conch_tls_has_ended(const conch_tls *tls);
