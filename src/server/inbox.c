#include "server/inbox.h"

// So little is not counted: connections and streams are bounded, and a health check that arrives
// in two pieces must not be refused.
enum { FREE_BYTES = 2048 };

void conch_inbox_clear(conch_inbox *inbox, conch_server *server) {
  if (!inbox->bytes.data && !inbox->bytes.failed) return;
  conch_bytes_clear(&inbox->bytes);
  conch_budget_set(&server->budget, &inbox->held, 0);
  inbox->taken = 0;
}

static conch_status charge(conch_inbox *inbox, conch_server *server) {
  CONCH_TRY(conch_bytes_status(&inbox->bytes));
  size_t size = inbox->bytes.size > FREE_BYTES ? inbox->bytes.size : 0;
  if (conch_budget_try(&server->budget, &inbox->held, size)) return CONCH_OK;
  return conch_server_overloaded(server, "bytes in flight");
}

conch_status conch_inbox_feed(conch_inbox *inbox, conch_server *server, conch_text fresh,
                              void (*take)(void *context, conch_text *input), void *context) {
  conch_bytes *bytes = &inbox->bytes;
  if (CONCH_LIKELY(!bytes->size)) {
    take(context, &fresh);
    if (CONCH_LIKELY(!fresh.size)) return CONCH_OK;
    conch_bytes_append_text(bytes, fresh);
  } else {
    conch_bytes_append_text(bytes, fresh);
    conch_text input = {bytes->data + inbox->taken, conch_inbox_size(inbox)};
    take(context, &input);
    inbox->taken = bytes->size - input.size;
    if (inbox->taken >= input.size) {  // so no byte is moved more often than one is taken
      conch_bytes_consume(bytes, inbox->taken);
      inbox->taken = 0;
    }
  }
  conch_status status = charge(inbox, server);
  if (status || !bytes->size) conch_inbox_clear(inbox, server);
  return status;
}
