#include "client/transport.h"

void conch_trip_clear(conch_trip *trip) {
  conch_outgoing_clear(&trip->message);
  conch_status_free(trip->status);
  conch_bytes_clear(&trip->storage);
  conch_bytes_clear(&trip->grpc_message);
  *trip = (conch_trip){0};
}

conch_status conch_trip_unpack(conch_trip *trip, conch_text packed, conch_compression encoding) {
  trip->reply = packed;
  if (encoding == CONCH_COMPRESSION_NONE) return CONCH_OK;
  conch_bytes inflated = {0};
  conch_status status = conch_decompress(encoding, packed, CONCH_LARGEST_REPLY, &inflated);
  conch_bytes_clear(&trip->storage);
  trip->storage = inflated;
  trip->reply = conch_bytes_text(&inflated);
  return status;
}
