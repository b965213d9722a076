// Asks a forest for the energies of single dead crystals.
#include <stdlib.h>

#include "backends/ecal/stages.h"
#include "detector/ecal_geometry.h"
#include "device/dialect/math.h"

enum { BLOCK = 9, FEATURES = ECAL_SURROUNDING + 1 + 2 * BLOCK };

// It lives in the part's arena, which outlasts `answered`.
typedef struct question {
  conch_text forest;
  ecal_single **singles;
  int64_t shape[2];
  conch_column input;
  conch_fence *answered;
} question;

// The block touches the edge of a module.
static size_t forest_of(const ecal_single *single) {
  conch_ecal_cell cell = conch_ecal_cell_of((int32_t)single->crystal);
  int ieta = abs(cell.x);
  bool at_crack = ieta == 1 || (ieta >= 24 && (ieta - 24) % 20 <= 2) || cell.y % 20 == 0;
  return at_crack ? CONCH_ECAL_CRACK_FOREST : CONCH_ECAL_USUAL_FOREST;
}

static void describe(const ecal_single *single, float *features) {
  float sum = 0, *ieta = features + ECAL_SURROUNDING + 1, *iphi = ieta + BLOCK;
  for (int i = 0; i < ECAL_SURROUNDING; i++) sum += single->around[i];
  for (int i = 0; i < ECAL_SURROUNDING; i++) features[i] = single->around[i] / sum;
  features[ECAL_SURROUNDING] = sum;
  for (int i = 0; i < BLOCK; i++) {
    conch_ecal_cell cell =
        conch_ecal_cell_of(conch_ecal_neighbour((int32_t)single->crystal, i / 3 - 1, i % 3 - 1));
    ieta[i] = (float)cell.x;
    iphi[i] = (float)cell.y;
  }
}

static conch_status read_answer(const question *asked, const conch_response *response) {
  CONCH_TRY(conch_status_copy(response->status));
  const conch_column *output = response->outputs;
  size_t rows = (size_t)asked->shape[0];
  if (response->output_count != 1 ||
      (output->type != CONCH_TYPE_FP32 && output->type != CONCH_TYPE_FP64) ||
      output->size != rows * conch_dtype_size(output->type)) {
    return conch_invalid("it must have one output, with one FP32 or FP64 value a row");
  }
  for (size_t row = 0; row < rows; row++) {
    float energy =
        (float)exp_f64(output->type == CONCH_TYPE_FP32 ? ((const float *)output->data)[row]
                                                       : ((const double *)output->data)[row]);
    asked->singles[row]->energy = energy < INFINITY_F32 ? energy : 0;
  }
  return CONCH_OK;
}

static conch_status name_forest(conch_status status, conch_text forest) {
  return conch_status_wrap(status, "recovery with model '%.*s'", CONCH_SHOW(forest));
}

static void take_answer(conch_response *response) {
  const question *asked = response->request->context;
  conch_fence *answered = asked->answered;
  conch_status status = name_forest(read_answer(asked, response), asked->forest);
  conch_response_free(response);
  conch_fence_signal(answered, status);
  conch_fence_release(answered);
}

static size_t request_of(const conch_event_part *part) {
  const conch_work_item *items = part->batch->work->items;
  size_t request = 0;
  while ((size_t)(items[request].first_entry + items[request].entries) <= part->first_event)
    request++;
  return request;
}

static conch_status submit(conch_event_part *part, question *asked, conch_request *request) {
  request->inputs = &asked->input;
  request->input_count = 1;
  request->any_native_type = true;
  request->lending = CONCH_LEND_BRIEFLY;
  request->respond = take_answer;
  request->context = asked;
  conch_fence *answered = conch_fence_create();
  if (!answered) return conch_out_of_memory();
  asked->answered = conch_fence_retain(answered);
  conch_status refusal =
      conch_work_submit(part->batch->work, request_of(part), asked->forest, 0, request);
  if (refusal) {
    conch_fence_signal(answered, name_forest(refusal, asked->forest));
    conch_fence_release(answered);
  }
  part->awaited = answered;
  return CONCH_OK;
}

conch_status conch_ecal_ask_forest(conch_event_part *part, conch_ecal_state *state, size_t forest) {
  const conch_ecal_parameters *parameters = conch_ecal_parameters_of(part);
  question *asked = CONCH_ARENA_NEW(&part->arena, question, 1);
  ecal_single **singles = CONCH_ARENA_NEW(&part->arena, ecal_single *, state->single_count);
  float *features = CONCH_ARENA_NEW(&part->arena, float, (size_t)state->single_count *FEATURES);
  if (!asked || !singles || !features) return conch_out_of_memory();
  size_t rows = 0;
  for (size_t i = 0; i < state->single_count; i++) {
    if (forest_of(&state->host_singles[i]) != forest) continue;
    singles[rows] = &state->host_singles[i];
    describe(singles[rows], features + rows * FEATURES);
    rows++;
  }
  if (!rows) return CONCH_OK;
  *asked = (question){parameters->forests[forest],
                      singles,
                      {(int64_t)rows, FEATURES},
                      {parameters->forest_input, CONCH_TYPE_FP32, 2, asked->shape, .data = features,
                       .size = rows * FEATURES * sizeof(float)}};
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_status status = submit(part, asked, request);
  conch_request_release(request);
  return status;
}
