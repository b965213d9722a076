// Asks a forest for the energies of single dead crystals.
#include <stdlib.h>

#include "backends/ecal/stages.h"
#include "detector/ecal_geometry.h"
#include "device/dialect/math.h"

enum { BLOCK = 9, FEATURES = ECAL_SURROUNDING + 1 + 2 * BLOCK };

static conch_status check_forest(const conch_model_config *config) {
  const conch_config_input *input = config->input;
  if (config->input_count == 1 && config->output_count == 1 &&
      input->data_type == CONCH_TYPE_FP32 &&
      input->dims_count == (config->max_batch_size ? 1 : 2) &&
      input->dims[input->dims_count - 1] == FEATURES) {
    return CONCH_OK;
  }
  return conch_invalid("model '%.*s' must take rows of %d FP32 features, and have one output",
                       CONCH_SHOW(config->name), FEATURES);
}

conch_status conch_ecal_load_forests(const conch_model_source *source, conch_ecal_model *model) {
  if (!model->parameters.recovery.single[CONCH_ECAL_BARREL]) return CONCH_OK;
  if (!model->parameters.forests[CONCH_ECAL_USUAL_FOREST].size) {
    return conch_invalid(
        "parameter 'recover_single' is on in the barrel, so 'single_model' must name a forest");
  }
  for (size_t i = 0; i < CONCH_ECAL_FORESTS; i++) {
    conch_dependency_spec spec = {model->parameters.forests[i]};
    model->forests[i] = model->forests[CONCH_ECAL_USUAL_FOREST];
    if (spec.name.size) CONCH_TRY(conch_require(source, &spec, &model->forests[i]));
    CONCH_TRY(check_forest(model->forests[i]->config));
  }
  return CONCH_OK;
}

// It lives in the part's arena, which outlasts `answered`.
typedef struct question {
  const conch_dependency *forest;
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
    return conch_invalid("it must give one FP32 or FP64 value a row");
  }
  for (size_t row = 0; row < rows; row++) {
    float energy =
        (float)exp_f64(output->type == CONCH_TYPE_FP32 ? ((const float *)output->data)[row]
                                                       : ((const double *)output->data)[row]);
    asked->singles[row]->energy = energy < INFINITY_F32 ? energy : 0;
  }
  return CONCH_OK;
}

static conch_status name_forest(conch_status status, const conch_dependency *forest) {
  return conch_status_wrap(status, "recovery with model '%.*s'", CONCH_SHOW(forest->config->name));
}

static void take_answer(conch_response *response) {
  const question *asked = response->request->context;
  conch_fence *answered = asked->answered;
  conch_status status = name_forest(read_answer(asked, response), asked->forest);
  conch_response_free(response);
  conch_fence_signal(answered, status);
  conch_fence_release(answered);
}

static conch_status submit(conch_event_part *part, question *asked, conch_request *request) {
  request->inputs = &asked->input;
  request->input_count = 1;
  request->lending = CONCH_LEND_BRIEFLY;
  request->respond = take_answer;
  request->context = asked;
  conch_fence *answered = conch_fence_create();
  if (!answered) return conch_out_of_memory();
  asked->answered = conch_fence_retain(answered);
  conch_status refusal = conch_work_ask(part->batch->work, asked->forest, request);
  if (refusal) {
    conch_fence_signal(answered, name_forest(refusal, asked->forest));
    conch_fence_release(answered);
  }
  part->awaited = answered;
  return CONCH_OK;
}

// Takes the next singles that the current forest serves, as many as it accepts at once.
static conch_status pose(conch_event_part *part, conch_ecal_state *state, question *asked) {
  asked->forest = ((const conch_ecal_model *)part->model)->forests[state->forest];
  const conch_model_config *config = asked->forest->config;
  size_t rows = 0, most = state->single_count - state->next_single;
  if (config->max_batch_size) most = CONCH_MIN(most, (size_t)config->max_batch_size);
  asked->singles = CONCH_ARENA_NEW(&part->arena, ecal_single *, most);
  float *features = CONCH_ARENA_NEW(&part->arena, float, most *FEATURES);
  if (!asked->singles || !features) return conch_out_of_memory();
  while (rows < most && state->next_single < state->single_count) {
    ecal_single *single = &state->host_singles[state->next_single++];
    if (forest_of(single) != state->forest) continue;
    describe(single, features + rows * FEATURES);
    asked->singles[rows++] = single;
  }
  if (state->next_single == state->single_count) {
    state->next_single = 0;
    state->forest++;
  }
  asked->shape[0] = (int64_t)rows;
  asked->shape[1] = FEATURES;
  asked->input = (conch_column){
      config->input->name, CONCH_TYPE_FP32,  2,
      asked->shape,        .data = features, .size = rows * FEATURES * sizeof(float)};
  return CONCH_OK;
}

conch_status conch_ecal_ask_forest(conch_event_part *part, conch_ecal_state *state) {
  question *asked = CONCH_ARENA_NEW(&part->arena, question, 1);
  if (!asked) return conch_out_of_memory();
  while (!asked->shape[0]) {
    if (state->forest == CONCH_ECAL_FORESTS) return CONCH_OK;
    CONCH_TRY(pose(part, state, asked));
  }
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_status status = submit(part, asked, request);
  conch_request_release(request);
  return status;
}
