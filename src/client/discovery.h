// Which models are ready where.
#pragma once

#include "client/settings.h"

typedef void conch_model_found(void *context, const char *server, const char *model,
                               int64_t version);

// A server that does not answer is a warning, unless none does.
conch_status conch_discover(const conch_settings *settings, conch_model_found *found,
                            void *context);
