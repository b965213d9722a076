// Jets and missing energy, from towers.
#include <stdlib.h>

#include "backends/objects/anti_kt.h"
#include "backends/objects/backend.h"
#include "detector/event_frame.h"
#include "detector/parameters.h"
#include "device/dialect/math.h"

enum { MOST_TOWERS = 16384 };  // in an event; the calorimeters have 3,528
#define LEAST_ET 1e-6f
#define GREATEST_ET 1e6f
#define GREATEST_ETA 10.0f
#define GREATEST_PHI 7.0f

enum { ET, ETA, PHI, INPUTS };
enum { JET_PT, JET_ETA, JET_PHI, JET_MASS, JET_TOWERS, MET_PT, MET_PHI, MET_SUM_ET, OUTPUTS };

typedef struct jet_cuts {
  float radius, least_pt;
} jet_cuts;

typedef struct jets_model {
  conch_event_frame frame;
  jet_cuts cuts;
} jets_model;

typedef union cell {
  float real;
  uint32_t count;
} cell;

typedef struct jet_row {
  cell fields[MET_PT];
} jet_row;

static size_t read_towers(const conch_event_part *part, size_t event, conch_jet *out_towers,
                          float *out_met) {
  const float *ets = part->inputs[ET].values, *etas = part->inputs[ETA].values,
              *phis = part->inputs[PHI].values;
  const uint32_t *offsets = part->inputs[ET].offsets;
  double x = 0, y = 0, sum = 0;
  size_t count = 0;
  for (uint32_t row = offsets[event]; row < offsets[event + 1]; row++) {
    double et = ets[row], eta = etas[row], phi = phis[row];
    if (!(et >= LEAST_ET && et <= GREATEST_ET && abs_f64(eta) <= GREATEST_ETA &&
          abs_f64(phi) <= GREATEST_PHI))
      continue;
    double rising = exp_f64(eta) / 2, falling = 0.25 / rising;
    conch_jet *tower = &out_towers[count++];
    *tower = (conch_jet){et * cos_f64(phi), et * sin_f64(phi), et * (rising - falling),
                         et * (rising + falling), 1};
    x -= tower->px;
    y -= tower->py;
    sum += et;
  }
  out_met[0] = (float)sqrt_f64(x * x + y * y);
  out_met[1] = (float)atan2_f64(y, x);
  out_met[2] = (float)sum;
  return count;
}

static int by_falling_pt(const void *a, const void *b) {
  const cell *first = a, *second = b;
  for (int field = JET_PT; field <= JET_MASS; field++) {
    if (first[field].real != second[field].real)
      return first[field].real > second[field].real ? -1 : 1;
  }
  return memcmp(a, b, sizeof(jet_row));
}

static size_t list_jets(const conch_jet *jets, size_t count, float least_pt, jet_row *out_rows) {
  size_t kept = 0;
  for (const conch_jet *jet = jets; jet < jets + count; jet++) {
    double pt_squared = jet->px * jet->px + jet->py * jet->py, pt = sqrt_f64(pt_squared);
    if (pt < least_pt || pt == 0) continue;
    double mass_squared = (jet->energy + jet->pz) * (jet->energy - jet->pz) - pt_squared;
    out_rows[kept++] =
        (jet_row){{{(float)pt},
                   {(float)asinh_f64(jet->pz / pt)},
                   {(float)atan2_f64(jet->py, jet->px)},
                   {jet->constituents > 1 ? (float)sqrt_f64(max_f64(mass_squared, 0)) : 0},
                   {.count = jet->constituents}}};
  }
  qsort(out_rows, kept, sizeof(jet_row), by_falling_pt);
  return kept;
}

static conch_status step(conch_event_part *part, bool *out_done) {
  const jet_cuts *cuts = &((const jets_model *)part->model)->cuts;
  const conch_event_input *given = &part->inputs[ET];
  conch_arena *arena = &part->arena;
  conch_jet *jets = conch_arena_alloc(arena, CONCH_MIN(given->rows, MOST_TOWERS) * sizeof(*jets));
  jet_row *rows = conch_arena_alloc(arena, given->rows * sizeof(*rows));
  float(*mets)[OUTPUTS - MET_PT] = conch_arena_alloc(arena, part->events * sizeof(*mets));
  uint32_t *offsets = CONCH_ARENA_NEW(arena, uint32_t, part->events + 1);
  if (!jets || !rows || !mets || !offsets) return conch_out_of_memory();
  bool wants_jets = conch_part_wants_any(part, JET_PT, JET_TOWERS);
  for (size_t event = 0; event < part->events; event++) {
    if (given->offsets[event + 1] - given->offsets[event] > MOST_TOWERS)
      return conch_invalid("input 'CaloTower_et' has more than %d towers in an event", MOST_TOWERS);
    size_t count = read_towers(part, event, jets, mets[event]);
    if (wants_jets) CONCH_TRY(conch_anti_kt(jets, &count, cuts->radius, arena));
    size_t kept = wants_jets ? list_jets(jets, count, cuts->least_pt, rows + offsets[event]) : 0;
    offsets[event + 1] = offsets[event] + (uint32_t)kept;
  }
  for (size_t output = JET_PT; output < MET_PT; output++) {
    cell *values = conch_part_host_output(part, output, offsets);
    for (size_t i = 0; values && i < offsets[part->events]; i++) values[i] = rows[i].fields[output];
  }
  for (size_t output = MET_PT; output < OUTPUTS; output++) {
    float *values = conch_part_host_output(part, output, NULL);
    for (size_t i = 0; values && i < part->events; i++) values[i] = mets[i][output - MET_PT];
  }
  *out_done = true;
  return CONCH_OK;
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  static const conch_event_tensor inputs[INPUTS] = {[ET] = {"CaloTower_et", CONCH_TYPE_FP32},
                                                    [ETA] = {"CaloTower_eta", CONCH_TYPE_FP32},
                                                    [PHI] = {"CaloTower_phi", CONCH_TYPE_FP32}};
  static const conch_event_tensor outputs[OUTPUTS] = {
      [JET_PT] = {"Jet_pt", CONCH_TYPE_FP32},
      [JET_ETA] = {"Jet_eta", CONCH_TYPE_FP32},
      [JET_PHI] = {"Jet_phi", CONCH_TYPE_FP32},
      [JET_MASS] = {"Jet_mass", CONCH_TYPE_FP32},
      [JET_TOWERS] = {"Jet_towers", CONCH_TYPE_UINT32},
      [MET_PT] = {"Met_pt", CONCH_TYPE_FP32, .per_event = true},
      [MET_PHI] = {"Met_phi", CONCH_TYPE_FP32, .per_event = true},
      [MET_SUM_ET] = {"Met_sumEt", CONCH_TYPE_FP32, .per_event = true},
  };
  static const conch_option options[] = {
      {"radius", CONCH_OPTION_FLOAT, offsetof(jet_cuts, radius), "0.4", .least = 0.01, .most = 2},
      {"min_pt", CONCH_OPTION_FLOAT, offsetof(jet_cuts, least_pt), "20", .most = GREATEST_ET},
  };
  static const conch_event_chain chain = {{inputs, outputs, INPUTS, OUTPUTS},
                                          .step = step,
                                          "anti-kt",
                                          {options, CONCH_COUNT_OF(options)}};
  jets_model *model = *out_model = CONCH_ARENA_NEW(source->arena, jets_model, 1);
  if (!model) return conch_out_of_memory();
  CONCH_TRY(conch_options_parse(&chain.options, source->config, host->logger, &model->cuts, NULL));
  return conch_event_frame_load(&model->frame, &chain, source, host, out_traits);
}

const conch_backend conch_jets_backend = {
    .name = "jets", .cpu_only = true, .load = load, CONCH_EVENT_FRAME_METHODS};
