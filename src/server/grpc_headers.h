// The HEADERS frames of a gRPC response. Each returns whether nghttp2 took it, and borrows
// `status`.
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/status.h"
#include "codec/compress.h"

// Before messages, which `data` gives and which may be compressed with `encoding`.
bool conch_grpc_submit_headers(nghttp2_session *http2, int32_t id, conch_compression encoding,
                               const nghttp2_data_provider *data);
// After them.
bool conch_grpc_submit_trailers(nghttp2_session *http2, int32_t id, conch_status status);
// In place of both, when there are no messages. `http_status` is 200 unless the client is not
// speaking gRPC.
bool conch_grpc_submit_verdict(nghttp2_session *http2, int32_t id, int http_status,
                               conch_status status);
