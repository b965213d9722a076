// The histograms of one quantity. The first pass over the files surveys it to choose the axes, and
// the second fills them.
#pragma once

#include "compare/histogram.h"
#include "compare/values.h"
#include "detector/hcal_id.h"

typedef enum conch_detector_part {
  CONCH_PART_BARREL,
  CONCH_PART_ENDCAP,
  CONCH_PART_UNKNOWN,  // the id is no channel's, or the quantity has no parts
  CONCH_PARTS,
} conch_detector_part;

// How CMS's monitoring of GPUs against CPUs shows a quantity. An axis without bins fits the data.
typedef struct conch_monitored {
  const char *name;  // of a tensor, or of a collection for its count
  const char *unit;
  conch_axis values, differences;
  bool relative;     // differences are (B - A) / A
  bool by_depth;     // and their mean is mapped over the HCAL's towers
  uint32_t columns;  // a bit for each value of a row that has a panel of its own; 0 for one in all
  const char *column_name;
  uint32_t mask;  // the bits that hold the value, unless 0
} conch_monitored;

// One row of charts: both sides overlaid, their difference, and one against the other.
typedef struct conch_panel {
  conch_survey survey;
  double largest_difference;

  conch_axis axis, difference_axis;
  conch_histogram values[CONCH_SIDES];
  conch_histogram differences;  // of the pairs that differ
  uint64_t equal_pairs;
  struct conch_cell {
    uint64_t pairs : 63, differs : 1;
  } * cells;  // B's bin by A's; NULL in the first pass
} conch_panel;

enum {
  CONCH_MAP_RINGS = 2 * CONCH_HCAL_RINGS + 1,
  CONCH_MAP_SECTORS = 72,
  CONCH_MOST_COLUMNS = 16
};

typedef struct conch_depth_map {
  struct conch_mean {
    double sum;
    uint64_t count;
  } towers[CONCH_MAP_SECTORS * CONCH_MAP_RINGS];  // iphi by ieta
} conch_depth_map;

typedef struct conch_plot {
  conch_arena *arena;
  size_t number;               // names it in the report
  int64_t alone[CONCH_SIDES];  // values without a counterpart
  const conch_monitored *kind;
  conch_detector_part (*part_of)(uint32_t id);  // NULL if it has no parts
  bool whole, filling;
  conch_panel *panels[CONCH_PARTS][CONCH_MOST_COLUMNS];  // each is made by its first value
  conch_depth_map *depths[CONCH_HCAL_DEPTHS];
} conch_plot;

// Gives the findings their plots, for the first pass.
conch_status conch_plots_create(const conch_plan *plan);
// Chooses the axes for the second. Only so many plots are kept, those that differ first.
conch_status conch_plots_prepare(conch_comparison *comparison);

// A tensor's histograms also differ if its matched values do not, but a side has others.
conch_verdict conch_plot_verdict(const conch_tensor_findings *tensor);

// `lined_up` is how many values, from the start, are compared if they do not go by members.
conch_status conch_plot_values(const conch_paired_values *paired, size_t lined_up);
conch_status conch_plot_members(const conch_collection *collection);
