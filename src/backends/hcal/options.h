// The `parameters` of an HCAL model.
#pragma once

#include "backends/hcal/layout.h"
#include "detector/parameters.h"

conch_status conch_hcal_read_options(const conch_model_config *config, const conch_logger *logger,
                                     hcal_options *out_options);

extern const conch_option_table conch_hcal_option_table;
