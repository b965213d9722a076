#include "api/backends.h"

#include "api/remote_backend.h"
#include "backends/ecal/backend.h"
#include "backends/forest/backend.h"
#include "backends/hcal/backend.h"
#include "backends/llm/backend.h"
#include "backends/objects/backend.h"
#include "backends/onnx/backend.h"
#include "backends/pixel/backend.h"
#include "backends/trigger/backend.h"

// The first to claim a file gets it, so one that goes by name comes before one that guesses. Only
// the forests come before ONNX Runtime, since they know an ONNX graph that is one of theirs.
const conch_backend *const conch_builtin_backends[] = {
    &conch_llm_backend,  &conch_forest_backend,  &conch_onnx_backend,     &conch_ecal_backend,
    &conch_hcal_backend, &conch_pixel_backend,   &conch_clusters_backend, &conch_towers_backend,
    &conch_jets_backend, &conch_trigger_backend, &conch_remote_backend,   NULL};
