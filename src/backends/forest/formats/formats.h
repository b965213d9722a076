// One reader per format. Each fills a fresh builder's forest, which its caller then finishes.
#pragma once

#include <stdbool.h>

#include "backends/forest/formats/builder.h"
#include "base/status.h"
#include "base/text.h"

conch_status conch_xgboost_read_json(conch_text content, conch_forest_builder *builder);
conch_status conch_xgboost_read_ubjson(conch_text content, conch_forest_builder *builder);
conch_status conch_xgboost_read_legacy(conch_text content, conch_forest_builder *builder);
conch_status conch_lightgbm_read(conch_text content, conch_forest_builder *builder);
conch_status conch_treelite_read(conch_text content, conch_forest_builder *builder);
conch_status conch_onnx_read(conch_text content, conch_forest_builder *builder);
conch_status conch_catboost_read(conch_text content, conch_forest_builder *builder);
conch_status conch_tmva_read(conch_text content, conch_forest_builder *builder);

// Most legacy files have no magic number, so this looks for the two names after their header.
bool conch_xgboost_is_legacy(conch_text head);
