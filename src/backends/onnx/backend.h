// ONNX models, run by ONNX Runtime.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_onnx_backend;
