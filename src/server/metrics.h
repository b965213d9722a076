// Prometheus text, under Triton's names. Labels come only from loaded models, never from requests.
#pragma once

#include "base/bytes.h"
#include "server/state.h"

#define CONCH_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

conch_status conch_metrics_write(conch_server *server, conch_bytes *out_text);
