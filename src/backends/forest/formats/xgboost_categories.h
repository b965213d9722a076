// The values behind the codes of a model that was trained on a data frame's categories.
#pragma once

#include "backends/forest/forest.h"
#include "backends/forest/formats/document.h"

// Reads the array `enc`, which XGBoost writes from 3.1, into the forest's `category_names`.
conch_status conch_xgboost_read_categories(conch_document *document, conch_forest *forest);
