// The figures are those of CMSSW's DQM/EcalMonitorTasks/python/ecalGpuTask_cfi.py and
// DQM/HcalTasks/plugins/HcalGPUComparisonTask.cc. The range of the HCAL's energy is our own.
#include "compare/monitored.h"

#include "detector/ecal_geometry.h"

static const conch_monitored quantities[] = {
    {"EcalDigi", NULL, {0, 5000, 100}, {-500, 500, 100}},
    {"EcalDigi_samples",
     "ADC",
     {0, 4096, 100},
     {-100, 100, 100},
     .columns = 0xffff,
     "sample",
     0xfff},
    {"EcalFit", NULL, {0, 5000, 100}, {-500, 500, 100}},
    {"EcalFit_amplitude", "ADC", {0, 5000, 100}, {-100, 100, 100}},
    {"EcalFit_amplitudeError", "ADC", {0, 200, 100}, {-50, 50, 100}},
    {"EcalFit_pedestal", "ADC", {0, 1000, 100}, {-50, 50, 100}},
    {"EcalFit_jitter", NULL, {-5, 5, 100}, {-1, 1, 100}},
    {"EcalFit_jitterError", NULL, {0, 0.25, 100}, {-0.03, 0.03, 100}},
    {"EcalFit_chi2", NULL, {0, 200, 100}, {-20, 20, 100}},
    {"EcalFit_outOfTime", "ADC", {0, 500, 100}, {-50, 50, 100}, .columns = 1 << 4 | 1 << 6, "slot"},
    {"EcalFit_flags", NULL, {0, 64, 64}, {-64, 64, 64}},
    {"EcalHit", NULL, {0, 5000, 100}, {-500, 500, 100}},
    {"EcalHit_energy", "GeV", {0, 5, 100}, {-1, 1, 100}},
    {"EcalHit_time", "ns", {-25, 25, 100}, {-2.5, 2.5, 100}},
    {"EcalHit_flags", NULL, {0, 1024, 100}, {-1024, 1024, 100}},
    {"HcalHit_energy",
     "GeV",
     {-2, 3, 100, .logarithmic = true},
     .relative = true,
     .by_depth = true},
    {"HcalHit_energyM0", "GeV", {-2, 3, 100, .logarithmic = true}, .relative = true},
};

static conch_detector_part ecal_part(uint32_t id) {
  int32_t crystal = conch_ecal_crystal(id);
  if (crystal < 0) return CONCH_PART_UNKNOWN;
  return conch_ecal_part_of(crystal) == CONCH_ECAL_BARREL ? CONCH_PART_BARREL : CONCH_PART_ENDCAP;
}

static conch_detector_part hcal_part(uint32_t id) {
  if (conch_hcal_index(id) < 0) return CONCH_PART_UNKNOWN;
  return conch_hcal_cell_of(id).part == CONCH_HCAL_BARREL ? CONCH_PART_BARREL : CONCH_PART_ENDCAP;
}

void conch_monitored_find(conch_text name, const conch_collection *collection, conch_plot *plot) {
  static const conch_monitored any = {""};
  plot->kind = &any;
  for (size_t i = 0; i < CONCH_COUNT_OF(quantities); i++) {
    if (conch_text_is(name, quantities[i].name)) plot->kind = &quantities[i];
  }
  if (!collection) return;
  conch_text of = collection->findings->name;
  if (conch_text_is(of, "EcalDigi") || conch_text_is(of, "EcalFit") ||
      conch_text_is(of, "EcalHit")) {
    plot->part_of = ecal_part;
  }
  if (conch_text_is(of, "HcalDigi") || conch_text_is(of, "HcalHit")) plot->part_of = hcal_part;
}
