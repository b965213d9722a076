// Language models, served. model/generation_terms.h says what they take and give.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_llm_backend;
