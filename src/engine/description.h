// What a loaded model is and how it will run, for people.
#pragma once

#include "base/bytes.h"
#include "engine/model.h"

// Both append to `out`, and say the same. Users' text has its control characters escaped.
conch_status conch_model_describe_as_json(const conch_model *model, conch_bytes *out);
conch_status conch_model_describe_as_text(const conch_model *model, conch_bytes *out);
