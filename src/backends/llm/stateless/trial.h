// Runs of the generate model at load, which show what no declaration can.
#pragma once

#include "backends/llm/stateless/stage.h"

// Learns how many logits there are, and refuses a graph that attends to masked positions.
conch_status conch_stage_try(conch_stage *generate, size_t *out_vocabulary);
