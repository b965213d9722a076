// A server's JSON into the structs of codec/proto.h: the reverse of conch_proto_write_json.
#pragma once

#include "codec/proto.h"

// Fills a zeroed `value`. If `bare`, the text is the message's first field alone. Members and enum
// names that the tables lack are skipped, since the server may be newer than the client. Strings
// may point into `text`, and bytes are left in base64.
conch_status conch_client_read_json(const conch_proto_message *message, bool bare, conch_text text,
                                    conch_arena *arena, void *value);
