// Queues the search for vertices.
#include "backends/pixel/tracking/chain.h"

// Returns the uint32 root track of each track, which is the count of tracks for one that has none.
static conch_device_span find_roots(conch_chain *chain) {
  conch_device_queue *queue = chain->queue;
  uint32_t count = (uint32_t)chain->tracks.count;
  conch_grid grid = conch_chain_grid(count);
  conch_device_span keys = conch_chain_words(chain, 2 * (size_t)count);
  conch_device_span order = conch_chain_words(chain, count);
  CONCH_LAUNCH(queue, key_tracks_by_z, grid, chain->vertex_tracks, keys, order);
  conch_enqueue_sort(queue, keys, order, count, 32 + conch_chain_key_bits(chain->events));

  conch_device_span sorted = conch_device_queue_scratch(queue, chain->vertex_tracks.size);
  conch_device_span densities = conch_chain_words(chain, count);
  conch_device_span leaders = conch_chain_words(chain, count);
  conch_device_span roots = conch_chain_words(chain, count);
  CONCH_LAUNCH(queue, gather_vertex_tracks, grid, chain->vertex_tracks, order, sorted);
  CONCH_LAUNCH(queue, count_close_tracks, grid, chain->cuts, sorted, count, densities);
  CONCH_LAUNCH(queue, choose_leaders, grid, chain->cuts, sorted, count, order, densities, leaders);
  CONCH_LAUNCH(queue, follow_leaders, grid, chain->cuts, sorted, count, order, densities, leaders,
               roots);
  return roots;
}

void conch_chain_find_vertices(conch_chain *chain) {
  uint32_t count = (uint32_t)chain->tracks.count;
  conch_grid grid = conch_chain_grid(count);
  conch_device_span roots = find_roots(chain), members = conch_chain_words(chain, count);
  CONCH_LAUNCH(chain->queue, number_tracks, grid, members);
  conch_enqueue_sort(chain->queue, roots, members, count, conch_chain_key_bits(count));

  conch_device_span sizes = conch_chain_filled(chain, count, 0);
  chain->slot_of_track = conch_chain_filled(chain, count, 0xff);
  chain->slots = conch_device_queue_scratch(chain->queue, 2 * sizeof(conch_vertex) * count);
  CONCH_LAUNCH(chain->queue, fit_vertices, grid, chain->cuts, chain->vertex_tracks, count, roots,
               members, chain->slot_of_track, chain->slots, sizes);
  conch_chain_count(chain, &chain->vertices, &chain->tracks, sizes,
                    (conch_chain_bounds){.most = INT32_MAX});
}

void conch_chain_write_vertices(conch_chain *chain) {
  conch_device_span out[CONCH_TRACKING_OUTPUTS];
  for (size_t output = CONCH_VERTEX_Z; output <= CONCH_VERTEX_NDOF; output++)
    out[output] = conch_chain_output(chain, output, &chain->vertices);
  conch_grid tracks = conch_chain_grid(chain->tracks.count);
  conch_device_span keys = conch_chain_words(chain, 2 * chain->vertices.count);
  conch_device_span ranks = conch_chain_words(chain, 2 * chain->tracks.count);
  CONCH_LAUNCH(chain->queue, key_vertices, tracks, chain->vertices.firsts, chain->slots, keys);
  CONCH_LAUNCH(chain->queue, write_vertices, conch_chain_grid(chain->vertices.count), keys,
               chain->slots, chain->vertex_tracks, chain->vertices.event_starts, ranks,
               out[CONCH_VERTEX_Z], out[CONCH_VERTEX_SUM_PT2], out[CONCH_VERTEX_Z_ERROR],
               out[CONCH_VERTEX_CHI2], out[CONCH_VERTEX_NDOF]);
  conch_device_span of_tracks = conch_chain_output(chain, CONCH_TRACK_VERTEX, &chain->tracks);
  CONCH_LAUNCH(chain->queue, write_track_vertices, tracks, chain->slot_of_track, ranks, of_tracks);
}
