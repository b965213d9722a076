// Clusters and towers. Each finds an event's objects in one step, and joins them in a second, once
// their counts are on the host.
#include "backends/objects/backend.h"
#include "backends/objects/geometry.h"
#include "backends/objects/grid.h"
#include "detector/event_frame.h"
#include "detector/parameters.h"

enum { ECAL_ID, ECAL_ENERGY, ECAL_FLAGS, HCAL_ID, HCAL_ENERGY, INPUTS };
enum { MEMBERS = 256 };

CONCH_PROGRAM(calorimeter_objects);

typedef struct objects_model {
  conch_event_frame frame;
  union {
    cluster_cuts clusters;
    tower_cuts towers;
  } cuts;
} objects_model;

typedef struct found_objects {
  conch_device_span blocks;
  uint32_t offsets[];  // the first step leaves the counts after the 0
} found_objects;

static const conch_event_tensor inputs[INPUTS] = {
    [ECAL_ID] = {"EcalHit_id", CONCH_TYPE_UINT32},
    [ECAL_ENERGY] = {"EcalHit_energy", CONCH_TYPE_FP32},
    [ECAL_FLAGS] = {"EcalHit_flags", CONCH_TYPE_UINT32},
    [HCAL_ID] = {"HcalHit_id", CONCH_TYPE_UINT32},
    [HCAL_ENERGY] = {"HcalHit_energy", CONCH_TYPE_FP32},
};

static conch_status prepare(const conch_device *device) {
  return conch_device_prepare(device, &conch_program_calorimeter_objects);
}

static conch_device_span words_per_event(conch_event_part *part, size_t words) {
  return conch_device_queue_scratch(part->queue, part->events * words * sizeof(uint32_t));
}

static conch_device_span zeros_per_event(conch_event_part *part, size_t words) {
  conch_device_span span = words_per_event(part, words);
  conch_enqueue_fill(part->queue, span, 0);
  return span;
}

static conch_status await_counts(conch_event_part *part, conch_device_span blocks,
                                 conch_device_span counts) {
  found_objects *found = part->state =
      conch_arena_calloc(&part->arena, 1, sizeof(*found) + (part->events + 1) * sizeof(uint32_t));
  if (!found) return conch_out_of_memory();
  found->blocks = blocks;
  conch_enqueue_download(part->queue, counts, found->offsets + 1);
  return CONCH_OK;
}

static conch_status join(conch_event_part *part, uint32_t fields, uint32_t capacity,
                         bool *out_done) {
  found_objects *found = part->state;
  for (size_t event = 0; event < part->events; event++)
    found->offsets[event + 1] += found->offsets[event];
  conch_device_span offsets =
      conch_enqueue_upload(part->queue, found->offsets, (part->events + 1) * sizeof(uint32_t));
  for (size_t field = 0; field < fields; field++) {
    if (!conch_part_wants(part, field)) continue;
    size_t start = field * capacity * sizeof(float);
    conch_device_span joined = conch_part_result(part, field, found->offsets);
    if (!joined.size) continue;
    CONCH_LAUNCH(part->queue, join_objects, conch_groups(part->events, 0, MEMBERS),
                 conch_device_span_part(found->blocks, start, found->blocks.size - start),
                 fields * capacity, offsets, joined);
  }
  *out_done = true;
  return CONCH_OK;
}

static conch_status step_clusters(conch_event_part *part, bool *out_done) {
  if (part->step) return join(part, CLUSTER_FIELDS, MOST_CLUSTERS, out_done);
  const objects_model *model = part->model;
  conch_device_span ranked = words_per_event(part, (size_t)CLUSTER_FIELDS * MOST_CLUSTERS);
  conch_device_span counts = zeros_per_event(part, 1);
  CONCH_LAUNCH(part->queue, find_clusters, conch_groups(part->events, 0, MEMBERS),
               part->conditions[0], model->cuts.clusters, conch_part_input_offsets(part, ECAL_ID),
               conch_part_input(part, ECAL_ID), conch_part_input(part, ECAL_ENERGY),
               conch_part_input(part, ECAL_FLAGS), zeros_per_event(part, GRID_CRYSTALS),
               words_per_event(part, MOST_CLUSTERS),
               words_per_event(part, (size_t)CLUSTER_FIELDS * MOST_CLUSTERS), ranked, counts);
  return await_counts(part, ranked, counts);
}

static conch_status step_towers(conch_event_part *part, bool *out_done) {
  if (part->step) return join(part, TOWER_FIELDS, GRID_TOWERS, out_done);
  const objects_model *model = part->model;
  conch_device_span fields = words_per_event(part, (size_t)TOWER_FIELDS * GRID_TOWERS);
  conch_device_span counts = words_per_event(part, 1);
  CONCH_LAUNCH(part->queue, sum_towers, conch_groups(part->events, 0, MEMBERS), part->conditions[0],
               model->cuts.towers, conch_part_input_offsets(part, ECAL_ID),
               conch_part_input(part, ECAL_ID), conch_part_input(part, ECAL_ENERGY),
               conch_part_input(part, ECAL_FLAGS), conch_part_input_offsets(part, HCAL_ID),
               conch_part_input(part, HCAL_ID), conch_part_input(part, HCAL_ENERGY),
               zeros_per_event(part, (size_t)2 * GRID_TOWERS), fields, counts,
               conch_shared(MEMBERS * sizeof(uint32_t)));
  return await_counts(part, fields, counts);
}

static conch_status load_chain(const conch_event_chain *chain, const conch_model_source *source,
                               const conch_host *host, conch_model_traits *out_traits,
                               void **out_model) {
  objects_model *model = *out_model = CONCH_ARENA_NEW(source->arena, objects_model, 1);
  if (!model) return conch_out_of_memory();
  out_traits->device_input_count = chain->schema.input_count;
  CONCH_TRY(conch_options_parse(&chain->options, source->config, host->logger, &model->cuts, NULL));
  return conch_event_frame_load(&model->frame, chain, source, host, out_traits);
}

#define ENERGY(name, type, member, ...) \
  { name, CONCH_OPTION_FLOAT, offsetof(type, member), __VA_ARGS__, .most = GRID_MOST_GEV }
#define IGNORED_FLAGS(type, member) \
  { "ignored_flags", CONCH_OPTION_SET, offsetof(type, member), "14,15" }

static conch_status load_clusters(const conch_model_source *source, const conch_host *host,
                                  conch_model_traits *out_traits, void **out_model) {
  static const conch_event_tensor outputs[CLUSTER_FIELDS] = {
      [CLUSTER_ENERGY] = {"EcalCluster_energy", CONCH_TYPE_FP32},
      [CLUSTER_ET] = {"EcalCluster_et", CONCH_TYPE_FP32},
      [CLUSTER_ETA] = {"EcalCluster_eta", CONCH_TYPE_FP32},
      [CLUSTER_PHI] = {"EcalCluster_phi", CONCH_TYPE_FP32},
      [CLUSTER_R9] = {"EcalCluster_r9", CONCH_TYPE_FP32},
      [CLUSTER_SIEIE] = {"EcalCluster_sieie", CONCH_TYPE_FP32},
      [CLUSTER_PEAK] = {"EcalCluster_peak", CONCH_TYPE_FP32},
  };
  static const conch_option options[] = {
      ENERGY("ecal_threshold", cluster_cuts, hits.threshold, "0.08, 0.3",
             .count = CONCH_ECAL_PARTS),
      IGNORED_FLAGS(cluster_cuts, hits.ignored_flags),
      ENERGY("seed_et", cluster_cuts, seed_et, "1"),
  };
  static const conch_event_chain chain = {{inputs, outputs, HCAL_ID, CLUSTER_FIELDS},
                                          &conch_grid_record,
                                          1,
                                          prepare,
                                          step_clusters,
                                          "windows of crystals around local maxima",
                                          {options, CONCH_COUNT_OF(options)}};
  return load_chain(&chain, source, host, out_traits, out_model);
}

static conch_status load_towers(const conch_model_source *source, const conch_host *host,
                                conch_model_traits *out_traits, void **out_model) {
  static const conch_event_tensor outputs[TOWER_FIELDS] = {
      [TOWER_ET] = {"CaloTower_et", CONCH_TYPE_FP32},
      [TOWER_ETA] = {"CaloTower_eta", CONCH_TYPE_FP32},
      [TOWER_PHI] = {"CaloTower_phi", CONCH_TYPE_FP32},
      [TOWER_EM_ET] = {"CaloTower_emEt", CONCH_TYPE_FP32},
      [TOWER_HAD_ET] = {"CaloTower_hadEt", CONCH_TYPE_FP32},
  };
  static const conch_option options[] = {
      ENERGY("ecal_threshold", tower_cuts, ecal.threshold, "0.2, 0.6", .count = CONCH_ECAL_PARTS),
      IGNORED_FLAGS(tower_cuts, ecal.ignored_flags),
      ENERGY("hcal_threshold", tower_cuts, hcal_threshold, "0.5"),
      ENERGY("min_et", tower_cuts, least_et, "0.5"),
  };
  static const conch_event_chain chain = {{inputs, outputs, INPUTS, TOWER_FIELDS},
                                          &conch_grid_record,
                                          1,
                                          prepare,
                                          step_towers,
                                          "sums on a grid in eta and phi",
                                          {options, CONCH_COUNT_OF(options)}};
  return load_chain(&chain, source, host, out_traits, out_model);
}

const conch_backend conch_clusters_backend = {
    .name = "ecal_clusters", .load = load_clusters, CONCH_EVENT_FRAME_METHODS};
const conch_backend conch_towers_backend = {
    .name = "calo_towers", .load = load_towers, CONCH_EVENT_FRAME_METHODS};
