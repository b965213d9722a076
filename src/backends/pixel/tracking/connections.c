// Queues the joining of doublets, and the fishbone.
#include "backends/pixel/tracking/chain.h"

enum { GRAIN = 8192 };

void conch_chain_count_alignments(conch_chain *chain) {
  conch_device_span sizes = conch_chain_words(chain, chain->doublets.count);
  CONCH_LAUNCH(chain->queue, count_alignments, conch_items(chain->doublets.count, GRAIN),
               chain->cuts, chain->regions, chain->doublets.firsts, chain->doublet.outer,
               chain->doublet.dr, chain->doublet.dz, sizes);
  conch_chain_count(chain, &chain->alignments, &chain->doublets, sizes,
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_connections,
                                         .flag = CONCH_PIXEL_TOO_MANY_CONNECTIONS,
                                         .item_bytes = 96});
}

// Turns `alive`, which marks the doublets that have a connection, off for those that it kills.
static void run_fishbone(conch_chain *chain, conch_device_span alive) {
  conch_device_queue *queue = chain->queue;
  const conch_pixel_hits *in = chain->in;
  conch_device_span joined = conch_chain_words(chain, chain->doublets.count);
  conch_device_span joined_count = conch_chain_words(chain, 1);
  conch_enqueue_compact(queue, alive, chain->doublets.count, joined, joined_count);

  size_t most = CONCH_MIN(chain->doublets.count, 2 * chain->alignments.count);
  conch_grid grid = conch_items(most, GRAIN);
  conch_device_span sizes = conch_chain_filled(chain, in->count, 0);
  conch_device_span ranks = conch_chain_words(chain, most);
  CONCH_LAUNCH(queue, count_bones, grid, joined, joined_count, chain->doublet.outer, sizes, ranks);
  conch_chain_limit(
      chain, &chain->hits, sizes,
      (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublets,
                           .most_per_parent = (uint32_t)chain->settings->max_doublets_per_hit,
                           .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS});
  conch_device_span firsts = conch_enqueue_offsets(queue, sizes, in->count);

  conch_device_span x = conch_chain_words(chain, most), y = conch_chain_words(chain, most);
  conch_device_span z = conch_chain_words(chain, most), keys = conch_chain_words(chain, most);
  conch_device_span modules = conch_chain_words(chain, most);
  CONCH_LAUNCH(queue, place_bones, grid, chain->cuts, joined, joined_count, ranks, firsts,
               chain->doublet.inner, chain->doublet.outer, chain->regions, in->x, in->y, in->z,
               in->module, x, y, z, modules, keys);
  CONCH_LAUNCH(queue, compare_bones, grid, chain->cuts, firsts, (uint32_t)in->count,
               chain->doublet.outer, x, y, z, modules, keys, alive);
}

void conch_chain_connect(conch_chain *chain) {
  conch_device_queue *queue = chain->queue;
  size_t count = chain->alignments.count;
  chain->alignment.first = conch_chain_words(chain, count);
  chain->alignment.second = conch_chain_words(chain, count);
  CONCH_LAUNCH(queue, write_alignments, conch_items(chain->doublets.count, GRAIN), chain->cuts,
               chain->regions, chain->doublets.firsts, chain->doublet.outer, chain->doublet.dr,
               chain->doublet.dz, chain->alignments.firsts, chain->alignment.first,
               chain->alignment.second);

  conch_grid grid = conch_items(count, GRAIN);
  conch_device_span connected = conch_chain_words(chain, count);
  CONCH_LAUNCH(queue, try_circles, grid, chain->cuts, chain->regions, chain->in->x, chain->in->y,
               chain->doublet.inner, chain->doublet.outer, chain->alignment.first,
               chain->alignment.second, connected);
  if (chain->settings->fishbone && count) {
    conch_device_span alive = conch_device_queue_scratch(queue, chain->doublets.count);
    conch_enqueue_fill(queue, alive, 0);
    // Several items may mark one doublet, which C lets only one thread do.
    CONCH_LAUNCH(queue, mark_joined_doublets, conch_items(count, 0), chain->alignment.first,
                 chain->alignment.second, connected, alive);
    run_fishbone(chain, alive);
    CONCH_LAUNCH(queue, drop_dead_connections, grid, chain->alignment.first,
                 chain->alignment.second, alive, connected);
  }
  conch_chain_count(chain, &chain->connections, &chain->alignments, connected,
                    (conch_chain_bounds){.most = INT32_MAX});
}

void conch_chain_write_connections(conch_chain *chain) {
  size_t count = chain->connections.count;
  chain->connection_records =
      conch_device_queue_scratch(chain->queue, count * sizeof(conch_connection));
  CONCH_LAUNCH(chain->queue, write_connections, conch_items(chain->alignments.count, GRAIN),
               chain->alignment.first, chain->alignment.second, chain->alignments.firsts,
               chain->connections.firsts, chain->connection_records);
  if (!conch_chain_wants(chain, CONCH_CONNECTION_HITS)) return;
  conch_device_span hits = conch_chain_output(chain, CONCH_CONNECTION_HITS, &chain->connections);
  CONCH_LAUNCH(chain->queue, give_connections, conch_items(count, GRAIN), chain->connection_records,
               chain->doublet.inner, chain->doublet.outer, chain->regions, chain->hits.event_starts,
               hits);
}
