// Decision forests, served as Triton's FIL back end serves them: `backend: "fil"`.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_forest_backend;
