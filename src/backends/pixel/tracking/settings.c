#include "backends/pixel/tracking/settings.h"

#include "backends/pixel/tracking/tracking.h"

// A parameter is named as its member. Every member is made of four-byte numbers.
#define OPTION(member, type, value, low, high)                                                     \
  {                                                                                                \
    .name = #member, .kind = CONCH_OPTION_##type, .fallback = (value),                             \
    .offset = offsetof(conch_tracking_settings, member),                                           \
    .count = sizeof(((conch_tracking_settings *)NULL)->member) / 4, .least = (low), .most = (high) \
  }
#define ANY(member, type, value) OPTION(member, type, value, 0, 0)
#define MAGNITUDE(member, value) OPTION(member, FLOAT, value, 0, 1e9)
#define COUNT(member, value) OPTION(member, INT, value, 0, 1 << 20)
#define LIMIT(member, value) OPTION(member, INT, value, 1, 1 << 30)

const conch_option conch_tracking_options[] = {
    OPTION(min_hits, INT, "4", 3, CONCH_MOST_TRACK_HITS),
    ANY(triplet_pairs, SET, "0-18"),
    ANY(triplet_start_pairs, SET, "0-7,13-18"),
    ANY(quadruplet_pairs, SET, "0-12"),
    ANY(quadruplet_start_pairs, SET, "0-2"),

    OPTION(doublet_max_dphi, INT,
           "522,730,730,522,626,626,522,522,626,626,626,522,522,522,522,522,522,522,522", 0,
           CONCH_MOST_DPHI),
    ANY(doublet_min_z, FLOAT,
        "-20,0,-30,-22,10,-30,-70,-70,-22,15,-30,-70,-70,-20,-22,0,-30,-70,-70"),
    ANY(doublet_max_z, FLOAT, "20,30,0,22,30,-10,70,70,22,30,-15,70,70,20,22,30,0,70,70"),
    MAGNITUDE(doublet_max_dr, "20,9,9,20,7,7,5,5,20,6,6,5,5,20,20,9,9,9,9"),
    MAGNITUDE(doublet_max_z0, "12"),
    MAGNITUDE(doublet_min_pt, "0.5"),
    ANY(doublet_size_cuts, BOOL, "true"),
    ANY(ideal_conditions, BOOL, "true"),
    COUNT(doublet_max_size_change, "28,20,20"),
    COUNT(doublet_min_size, "36,28,0"),
    COUNT(doublet_max_size_error, "20"),
    MAGNITUDE(doublet_size_per_slope, "15.2"),

    OPTION(connection_min_pt, FLOAT, "0.9", 1e-3, 1e9),
    MAGNITUDE(connection_max_theta, "0.002,0.003"),
    MAGNITUDE(connection_max_curvature, "0.0328407225"),
    MAGNITUDE(connection_max_dca, "0.15,0.25"),
    ANY(fishbone, BOOL, "true"),
    OPTION(fishbone_min_cos2, FLOAT, "0.99999", 0, 1),

    MAGNITUDE(track_max_chi2, "10"),
    ANY(track_chi2_polynomial, FLOAT, "0.68177776,0.74609577,-0.08035491,0.00315399"),
    MAGNITUDE(track_chi2_max_pt, "10"),
    MAGNITUDE(track_max_tip, "0.3,0.5"),
    MAGNITUDE(track_max_zip, "12,12"),
    MAGNITUDE(track_min_pt, "0.5,0.3"),

    OPTION(vertex_min_hits, INT, "4", 3, CONCH_MOST_TRACK_HITS),
    MAGNITUDE(vertex_min_pt, "0.5"),
    MAGNITUDE(vertex_max_dz, "0.07"),
    MAGNITUDE(vertex_max_chi2, "9"),
    MAGNITUDE(vertex_max_error, "0.01"),
    COUNT(vertex_min_density, "2"),
    MAGNITUDE(vertex_outlier_chi2, "50,5000"),
    COUNT(vertex_split_min_ndof, "4"),
    MAGNITUDE(vertex_split_min_chi2, "9"),
    MAGNITUDE(vertex_split_min_separation, "4"),

    LIMIT(max_doublet_candidates, "64000000"),
    LIMIT(max_doublets, "8000000"),
    OPTION(max_doublets_per_hit, INT, "2048", 1, 1 << 15),
    LIMIT(max_connections, "4000000"),
    LIMIT(max_connections_per_hit, "4096"),
    LIMIT(max_tuples, "2000000"),
    LIMIT(max_tracks, "30000"),
};
const size_t conch_tracking_option_count = CONCH_COUNT_OF(conch_tracking_options);

// The inner and the outer layer of each pair. Layers rise along every pair, so a chain cannot loop.
static const uint8_t pair_layers[CONCH_LAYER_PAIRS][2] = {
    {0, 1}, {0, 4}, {0, 7}, {1, 2}, {1, 4}, {1, 7}, {4, 5}, {7, 8}, {2, 3}, {2, 4},
    {2, 7}, {5, 6}, {8, 9}, {0, 2}, {1, 3}, {0, 5}, {0, 8}, {4, 6}, {7, 9},
};

static conch_status check_pairs(const char *name, uint32_t pairs) {
  if (!(pairs >> CONCH_LAYER_PAIRS)) return CONCH_OK;
  return conch_invalid("parameter '%s' has pair %u, but the pairs of layers are 0 to %d", name,
                       highest_bit(pairs), CONCH_LAYER_PAIRS - 1);
}

static void add_pair(conch_tracking_settings *settings, uint32_t pair) {
  conch_layer_cuts *layer = &settings->layers[pair_layers[pair][0]];
  uint32_t outer = pair_layers[pair][1], place = layer->pair_count++;
  for (; place && layer->pairs[place - 1].outer_layer > outer; place--)
    layer->pairs[place] = layer->pairs[place - 1];
  layer->pairs[place] = (conch_pair_cuts){
      .outer_layer = outer,
      .max_dphi = (uint32_t)settings->doublet_max_dphi[pair],
      .min_z = settings->doublet_min_z[pair],
      .max_z = settings->doublet_max_z[pair],
      .max_dr = settings->doublet_max_dr[pair],
  };
  layer->pair_to[outer] = pair;
}

conch_status conch_tracking_complete_settings(conch_tracking_settings *settings) {
  CONCH_TRY(check_pairs("triplet_pairs", settings->triplet_pairs));
  CONCH_TRY(check_pairs("triplet_start_pairs", settings->triplet_start_pairs));
  CONCH_TRY(check_pairs("quadruplet_pairs", settings->quadruplet_pairs));
  CONCH_TRY(check_pairs("quadruplet_start_pairs", settings->quadruplet_start_pairs));
  bool triplets = settings->min_hits == 3;
  uint32_t pairs = triplets ? settings->triplet_pairs : settings->quadruplet_pairs;
  settings->start_pairs =
      triplets ? settings->triplet_start_pairs : settings->quadruplet_start_pairs;
  for (uint32_t pair = 0; pair < CONCH_LAYER_PAIRS; pair++) {
    if (settings->doublet_min_z[pair] > settings->doublet_max_z[pair])
      return conch_invalid("parameter 'doublet_min_z' is above 'doublet_max_z' for pair %u", pair);
    if (pairs >> pair & 1) add_pair(settings, pair);
  }
  // CMS rounds the radius of a 1 GeV track to this for the doublets' cut alone.
  double diameter = 2 * 87.78 * settings->doublet_min_pt;
  settings->least_diameter2 = (float)(diameter * diameter);
  for (size_t i = 0; i < CONCH_COUNT_OF(settings->max_kink2); i++) {
    double kink = (double)settings->connection_max_theta[i] / settings->connection_min_pt;
    settings->max_kink2[i] = (float)(kink * kink);
  }
  return CONCH_OK;
}
