// An ONNX file may keep any tensor in another file, which it names. Those must lie in its folder.
#pragma once

#include "ort/session.h"

// If one is a link that ONNX Runtime would not follow, this sets the `data_files` of `options`.
conch_status conch_onnx_check_external_data(const char *path, conch_arena *arena,
                                            conch_ort_options *options);
