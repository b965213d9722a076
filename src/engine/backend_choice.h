// Which back end runs a model.
#pragma once

#include "model/backend.h"

// By the config's `backend`, its `platform`, a name such as "x.fil", or else the files. Sets the
// config's `backend`. A back end that conch lacks is CONCH_UNSUPPORTED.
conch_status conch_choose_backend(const conch_backend *const *backends,
                                  const conch_model_source *source,
                                  const conch_backend **out_backend);
