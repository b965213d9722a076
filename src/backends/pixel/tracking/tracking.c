#include "backends/pixel/tracking/chain.h"

CONCH_PROGRAM(track_lists);
CONCH_PROGRAM(track_doublets);
CONCH_PROGRAM(track_connections);
CONCH_PROGRAM(track_tuples);
CONCH_PROGRAM(track_fit);
CONCH_PROGRAM(track_quality);
CONCH_PROGRAM(track_vertices);

const conch_event_tensor conch_tracking_outputs[CONCH_TRACKING_OUTPUTS] = {
    [CONCH_DOUBLET_HITS] = {"Doublet_hits", CONCH_TYPE_INT32, 2, .optional = true},
    [CONCH_DOUBLET_PAIR] = {"Doublet_pair", CONCH_TYPE_UINT8, .optional = true},
    [CONCH_CONNECTION_HITS] = {"Connection_hits", CONCH_TYPE_INT32, 3, .optional = true},
    [CONCH_TUPLE_HITS] = {"Tuple_hits", CONCH_TYPE_INT32, CONCH_MOST_TRACK_HITS, .optional = true},
    [CONCH_TUPLE_PARAMETERS] = {"Tuple_parameters", CONCH_TYPE_FP32, 5, .optional = true},
    [CONCH_TUPLE_CHI2] = {"Tuple_chi2", CONCH_TYPE_FP32, .optional = true},
    [CONCH_TUPLE_QUALITY] = {"Tuple_quality", CONCH_TYPE_UINT8, .optional = true},
    [CONCH_TRACK_PT] = {"Track_pt", CONCH_TYPE_FP32},
    [CONCH_TRACK_ETA] = {"Track_eta", CONCH_TYPE_FP32},
    [CONCH_TRACK_PHI] = {"Track_phi", CONCH_TYPE_FP32},
    [CONCH_TRACK_TIP] = {"Track_tip", CONCH_TYPE_FP32},
    [CONCH_TRACK_ZIP] = {"Track_zip", CONCH_TYPE_FP32},
    [CONCH_TRACK_CHI2] = {"Track_chi2", CONCH_TYPE_FP32},
    [CONCH_TRACK_CHARGE] = {"Track_charge", CONCH_TYPE_INT8},
    [CONCH_TRACK_HITS] = {"Track_hits", CONCH_TYPE_INT32, CONCH_MOST_TRACK_HITS},
    [CONCH_TRACK_COVARIANCE] = {"Track_covariance", CONCH_TYPE_FP32, CONCH_COVARIANCES,
                                .optional = true},
    [CONCH_TRACK_VERTEX] = {"Track_vertex", CONCH_TYPE_INT32},
    [CONCH_VERTEX_Z] = {"Vertex_z", CONCH_TYPE_FP32},
    [CONCH_VERTEX_SUM_PT2] = {"Vertex_sumPt2", CONCH_TYPE_FP32},
    [CONCH_VERTEX_Z_ERROR] = {"Vertex_zErr", CONCH_TYPE_FP32},
    [CONCH_VERTEX_CHI2] = {"Vertex_chi2", CONCH_TYPE_FP32},
    [CONCH_VERTEX_NDOF] = {"Vertex_ndof", CONCH_TYPE_INT32},
};
const size_t conch_tracking_output_count = CONCH_TRACKING_OUTPUTS;

// A step runs if an output from `needed_from` on is wanted.
static const struct {
  void (*run)(conch_chain *chain);
  conch_tracking_output needed_from;
} steps[] = {
    {conch_chain_count_candidates, CONCH_DOUBLET_HITS},
    {conch_chain_find_doublets, CONCH_DOUBLET_HITS},
    {conch_chain_write_doublets, CONCH_DOUBLET_HITS},
    {conch_chain_count_alignments, CONCH_CONNECTION_HITS},
    {conch_chain_count_links, CONCH_CONNECTION_HITS},
    {conch_chain_count_connections, CONCH_CONNECTION_HITS},
    {conch_chain_write_connections, CONCH_CONNECTION_HITS},
    {conch_chain_count_tuples, CONCH_TUPLE_HITS},
    {conch_chain_write_tuples, CONCH_TUPLE_HITS},
    {conch_chain_fit, CONCH_TUPLE_PARAMETERS},
    {conch_chain_choose_tracks, CONCH_TUPLE_QUALITY},
    {conch_chain_write_tracks, CONCH_TRACK_PT},
    {conch_chain_find_vertices, CONCH_TRACK_VERTEX},
    {conch_chain_write_vertices, CONCH_TRACK_VERTEX},
};

conch_status conch_tracking_prepare(const conch_device *device) {
  conch_program *const programs[] = {
      &conch_program_track_lists,       &conch_program_track_doublets,
      &conch_program_track_connections, &conch_program_track_tuples,
      &conch_program_track_fit,         &conch_program_track_quality,
      &conch_program_track_vertices,
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(programs); i++)
    CONCH_TRY(conch_device_prepare(device, programs[i]));
  return conch_primitives_prepare(device);
}

static conch_status begin_chain(conch_tracking *tracking) {
  conch_pixel_part *part = tracking->part;
  const conch_pixel_hits *hits = tracking->hits;
  conch_chain *chain = CONCH_ARENA_NEW(part->arena, conch_chain, 1);
  uint32_t *arriving = CONCH_ARENA_NEW(part->arena, uint32_t, 2 * part->events);
  if (!chain || !arriving) return conch_out_of_memory();
  *chain = (conch_chain){
      .tracking = tracking,
      .queue = part->queue,
      .settings = tracking->settings,
      .in = hits,
      .events = part->events,
      .cuts = conch_enqueue_upload(part->queue, tracking->settings, sizeof(*tracking->settings)),
      .arriving_counts = arriving,
      .arriving_flags = arriving + part->events,
      .hits = {.offsets = hits->offsets, .count = hits->count},
  };
  chain->hits.event_starts =
      conch_enqueue_upload(part->queue, hits->offsets, (part->events + 1) * sizeof(uint32_t));
  chain->flags = conch_chain_filled(chain, part->events, 0);
  tracking->chain = chain;
  return CONCH_OK;
}

static bool has_next_step(const conch_chain *chain) {
  if (chain->next_step == CONCH_COUNT_OF(steps)) return false;
  for (size_t output = steps[chain->next_step].needed_from; output < CONCH_TRACKING_OUTPUTS;
       output++) {
    if (conch_chain_wants(chain, output)) return true;
  }
  return false;
}

conch_status conch_tracking_step(conch_tracking *tracking, bool *out_done) {
  CONCH_TRY(tracking->chain ? conch_chain_receive_counts(tracking->chain) : begin_chain(tracking));
  conch_chain *chain = tracking->chain;
  while (!chain->counted && has_next_step(chain)) steps[chain->next_step++].run(chain);
  *out_done = !chain->counted;
  return CONCH_OK;
}
