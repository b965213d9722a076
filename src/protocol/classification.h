// Triton's classification extension: scores in, the best of them out as "score:index[:label]".
#pragma once

#include <stdint.h>

#include "engine/model.h"

// Replaces one of the response's outputs with BYTES of shape [batch?, min(classes, scores)], the
// largest first. Equal scores keep their order, and NaN comes last.
conch_status conch_classify(const conch_model *model, uint64_t classes, conch_response *response,
                            conch_column *output);
