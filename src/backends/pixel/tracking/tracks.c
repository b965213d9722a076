// Queues the way from connections to good tracks: tuples, their fit, quality and duplicates.
#include "backends/pixel/tracking/chain.h"

enum { FIT_MEMBERS = 64 };  // a device's threads need many registers each

// The ways to go on from each connection, were it at `place` in its chain.
static conch_device_span ways_at(const conch_chain *chain, size_t place) {
  size_t size = chain->connections.count * sizeof(uint32_t);
  return conch_device_span_part(chain->ways, place * size, size);
}

void conch_chain_count_tuples(conch_chain *chain) {
  enum { PLACES = CONCH_MOST_TRACK_HITS - 2 };
  conch_grid grid = conch_chain_grid(chain->connections.count);
  chain->ways = conch_chain_words(chain, PLACES * chain->connections.count);
  chain->successors = conch_chain_filled(chain, 2 * chain->most_joined, 0);
  CONCH_LAUNCH(chain->queue, find_successors, grid, chain->connection_records,
               (uint32_t)chain->connections.count, chain->successors);
  conch_device_span later = {0};
  for (uint32_t place = PLACES; place--; later = ways_at(chain, place)) {
    CONCH_LAUNCH(chain->queue, count_ways, grid, chain->cuts, chain->connection_records,
                 chain->successors, chain->regions, place, later, ways_at(chain, place));
  }
  conch_chain_count(chain, &chain->tuples, &chain->connections, ways_at(chain, 0),
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_tuples,
                                         .flag = CONCH_PIXEL_TOO_MANY_TUPLES,
                                         .item_bytes = 160});
}

void conch_chain_write_tuples(conch_chain *chain) {
  size_t count = chain->tuples.count;
  conch_grid grid = conch_chain_grid(count);
  chain->tuple.hits = conch_chain_words(chain, count * CONCH_MOST_TRACK_HITS);
  chain->tuple.doublets = conch_chain_words(chain, count * CONCH_MOST_TRACK_HITS);
  CONCH_LAUNCH(chain->queue, write_tuples, grid, chain->connection_records,
               (uint32_t)chain->connections.count, chain->successors, chain->ways,
               chain->tuples.firsts, chain->tuple.hits, chain->tuple.doublets);
  if (!conch_chain_wants(chain, CONCH_TUPLE_HITS)) return;
  conch_device_span hits = conch_chain_output(chain, CONCH_TUPLE_HITS, &chain->tuples);
  CONCH_LAUNCH(chain->queue, give_tuple_hits, grid, chain->tuple.hits, chain->regions,
               chain->hits.event_starts, hits);
}

// Fits the tuples that `chosen` marks, which have 3 hits or else all have more.
static void fit_chosen(conch_chain *chain, conch_device_span chosen, bool triplets) {
  const conch_pixel_hits *in = chain->in;
  size_t most = chain->tuples.count;
  conch_device_span list = conch_chain_words(chain, most), count = conch_chain_words(chain, 1);
  conch_enqueue_compact(chain->queue, chosen, most, list, count);
  uint32_t with_covariance = conch_chain_wants(chain, CONCH_TRACK_COVARIANCE);
  CONCH_LAUNCH(chain->queue, fit_tuples, conch_groups(most, 0, FIT_MEMBERS), list, count,
               (uint32_t)triplets, with_covariance, chain->tuple.hits, in->x, in->y, in->z,
               in->var_x, in->var_y, in->module, in->modules, chain->tuple.helix, chain->tuple.chi2,
               chain->tuple.zip_variance, chain->tuple.covariance);
}

void conch_chain_fit(conch_chain *chain) {
  conch_device_queue *queue = chain->queue;
  size_t count = chain->tuples.count;
  conch_grid grid = conch_chain_grid(count);
  conch_device_span longest = conch_chain_filled(chain, chain->most_joined, 0);
  conch_device_span three = conch_device_queue_scratch(queue, count);
  conch_device_span more = conch_device_queue_scratch(queue, count);
  chain->tuple.quality = conch_chain_output(chain, CONCH_TUPLE_QUALITY, &chain->tuples);
  CONCH_LAUNCH(queue, find_longest_tuples, grid, chain->tuple.doublets, longest);
  CONCH_LAUNCH(queue, mark_early_duplicates, grid, chain->tuple.doublets, longest,
               chain->tuple.quality, three, more);

  chain->tuple.helix = conch_chain_output(chain, CONCH_TUPLE_PARAMETERS, &chain->tuples);
  chain->tuple.chi2 = conch_chain_output(chain, CONCH_TUPLE_CHI2, &chain->tuples);
  conch_enqueue_fill(queue, chain->tuple.helix, 0);
  conch_enqueue_fill(queue, chain->tuple.chi2, 0);
  chain->tuple.zip_variance = conch_chain_words(chain, count);
  if (conch_chain_wants(chain, CONCH_TRACK_COVARIANCE))
    chain->tuple.covariance = conch_chain_words(chain, count * CONCH_COVARIANCES);
  if (chain->settings->min_hits == 3) fit_chosen(chain, three, true);
  fit_chosen(chain, more, false);
}

// Good tracks compete for each of their doublets, or of their hits, and those that lose one become
// duplicates.
static void hold_contest(conch_chain *chain, conch_device_span entrants, conch_device_span count,
                         bool for_hits) {
  conch_grid grid = conch_chain_grid(chain->tuples.count);
  conch_device_span prizes = for_hits ? chain->tuple.hits : chain->tuple.doublets;
  size_t prize_count = for_hits ? chain->hits.count : chain->most_joined;
  conch_device_span scores = conch_chain_words(chain, chain->tuples.count);
  conch_device_span best = conch_chain_filled(chain, prize_count, 0xff);
  conch_device_span winners = conch_chain_filled(chain, prize_count, 0xff);
  CONCH_LAUNCH(chain->queue, enter_scores, grid, entrants, count, (uint32_t)for_hits, prizes,
               chain->tuple.quality, chain->tuple.helix, scores, best);
  CONCH_LAUNCH(chain->queue, break_ties, grid, entrants, count, prizes, scores, best, winners);
  CONCH_LAUNCH(chain->queue, mark_losers, grid, entrants, count, prizes, scores, best, winners,
               chain->tuple.quality);
}

void conch_chain_choose_tracks(conch_chain *chain) {
  conch_grid grid = conch_chain_grid(chain->tuples.count);
  conch_device_span passed = conch_device_queue_scratch(chain->queue, chain->tuples.count);
  conch_device_span entrants = conch_chain_words(chain, chain->tuples.count);
  conch_device_span count = conch_chain_words(chain, 1);
  CONCH_LAUNCH(chain->queue, judge_tuples, grid, chain->cuts, chain->tuple.hits, chain->tuple.helix,
               chain->tuple.chi2, chain->tuple.quality, passed);
  conch_enqueue_compact(chain->queue, passed, chain->tuples.count, entrants, count);
  hold_contest(chain, entrants, count, false);
  hold_contest(chain, entrants, count, true);
  conch_device_span good = conch_chain_words(chain, chain->tuples.count);
  CONCH_LAUNCH(chain->queue, count_good_tuples, grid, chain->tuple.quality, good);
  conch_chain_count(chain, &chain->tracks, &chain->tuples, good,
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_tracks,
                                         .flag = CONCH_PIXEL_TOO_MANY_TRACKS,
                                         .item_bytes = 256});
}

void conch_chain_write_tracks(conch_chain *chain) {
  conch_device_span out[CONCH_TRACKING_OUTPUTS];
  for (size_t output = CONCH_TRACK_PT; output <= CONCH_TRACK_HITS; output++)
    out[output] = conch_chain_output(chain, output, &chain->tracks);
  chain->vertex_tracks =
      conch_device_queue_scratch(chain->queue, chain->tracks.count * sizeof(conch_vertex_track));
  conch_grid grid = conch_chain_grid(chain->tuples.count);
  CONCH_LAUNCH(chain->queue, write_tracks, grid, chain->cuts, chain->tracks.firsts,
               chain->tuple.hits, chain->tuple.helix, chain->tuple.chi2, chain->tuple.zip_variance,
               chain->regions, chain->hits.event_starts, out[CONCH_TRACK_PT], out[CONCH_TRACK_ETA],
               out[CONCH_TRACK_PHI], out[CONCH_TRACK_TIP], out[CONCH_TRACK_ZIP],
               out[CONCH_TRACK_CHI2], out[CONCH_TRACK_CHARGE], out[CONCH_TRACK_HITS],
               chain->vertex_tracks);
  if (!conch_chain_wants(chain, CONCH_TRACK_COVARIANCE)) return;
  conch_device_span covariance = conch_chain_output(chain, CONCH_TRACK_COVARIANCE, &chain->tracks);
  CONCH_LAUNCH(chain->queue, write_track_covariances, grid, chain->tracks.firsts,
               chain->tuple.covariance, covariance);
}
