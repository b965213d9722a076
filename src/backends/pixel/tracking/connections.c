// Queues the joining of doublets, and the fishbone.
#include "backends/pixel/tracking/chain.h"

// Returns each hit's count. With `placing`, `firsts` are the alignments', and else the doublets'.
static conch_device_span search(conch_chain *chain, uint32_t placing, conch_device_span firsts,
                                size_t room) {
  conch_device_span sizes = conch_chain_words(chain, chain->hits.count);
  chain->alignment.hit = conch_chain_words(chain, room);
  chain->alignment.first = conch_chain_words(chain, room);
  chain->alignment.second = conch_chain_words(chain, room);
  CONCH_LAUNCH(chain->queue, find_alignments, conch_chain_grid(chain->hits.count), chain->cuts,
               placing, (uint32_t)room, firsts, chain->regions, chain->doublets.firsts,
               chain->doublet.outer, chain->doublet.dr, chain->doublet.dz, chain->alignment.hit,
               chain->alignment.first, chain->alignment.second, sizes);
  return sizes;
}

void conch_chain_count_alignments(conch_chain *chain) {
  size_t room = conch_chain_guess_room(chain, chain->doublets.count,
                                       (size_t)chain->settings->max_doublets_per_hit);
  conch_chain_count(chain, &chain->alignments, &chain->hits,
                    search(chain, false, chain->doublets.firsts, room),
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_connections,
                                         .flag = CONCH_PIXEL_TOO_MANY_CONNECTIONS,
                                         .item_bytes = 16});
}

void conch_chain_count_links(conch_chain *chain) {
  size_t count = chain->alignments.count;
  if (!conch_chain_guess_held(chain, &chain->alignments))
    search(chain, true, chain->alignments.firsts, count);
  conch_device_span sizes = conch_chain_words(chain, chain->hits.count);
  chain->connected = conch_chain_words(chain, count);
  CONCH_LAUNCH(chain->queue, try_circles, conch_chain_grid(count), chain->cuts, chain->regions,
               chain->in->x, chain->in->y, chain->doublet.outer, chain->alignment.hit,
               chain->alignment.first, chain->alignment.second, chain->connected);
  CONCH_LAUNCH(chain->queue, count_marked, conch_chain_grid(chain->hits.count),
               chain->alignments.firsts, chain->connected, sizes);
  conch_chain_count(
      chain, &chain->links, &chain->hits, sizes,
      (conch_chain_bounds){.most = (uint32_t)chain->settings->max_connections,
                           .most_per_parent = (uint32_t)chain->settings->max_connections_per_hit,
                           .flag = CONCH_PIXEL_TOO_MANY_CONNECTIONS,
                           .item_bytes = 160});
}

// The doublets that have a link: their hits, and one uint32 that counts them.
typedef struct joined_doublets {
  conch_device_span inner, outer, count;
} joined_doublets;

static joined_doublets write_links(conch_chain *chain) {
  conch_device_queue *queue = chain->queue;
  size_t count = chain->links.count, words = chain->doublets.count / 32 + 1;
  conch_device_span kept = conch_chain_words(chain, count);
  conch_device_span bitmap = conch_chain_filled(chain, words, 0);
  conch_device_span word_sizes = conch_chain_words(chain, words);
  CONCH_LAUNCH(queue, list_marked, conch_chain_grid(chain->hits.count), chain->alignments.firsts,
               chain->connected, chain->links.firsts, kept);
  CONCH_LAUNCH(queue, mark_joined_doublets, conch_chain_grid(count), kept, chain->alignment.first,
               chain->alignment.second, bitmap);
  CONCH_LAUNCH(queue, count_joined_doublets, conch_chain_grid(words), bitmap, word_sizes);
  conch_device_span word_firsts = conch_enqueue_offsets(queue, word_sizes, words);

  chain->most_joined = CONCH_MIN(chain->doublets.count, 2 * count);
  joined_doublets joined = {
      conch_chain_words(chain, chain->most_joined), conch_chain_words(chain, chain->most_joined),
      conch_device_span_part(word_firsts, words * sizeof(uint32_t), sizeof(uint32_t))};
  chain->link_records = conch_device_queue_scratch(queue, count * sizeof(conch_connection));
  CONCH_LAUNCH(queue, write_links, conch_chain_grid(count), kept, chain->alignment.hit,
               chain->alignment.first, chain->alignment.second, chain->doublet.outer, bitmap,
               word_firsts, chain->link_records, joined.inner, joined.outer);
  return joined;
}

// Marks the joined doublets that die, in uint8.
static void run_fishbone(conch_chain *chain, joined_doublets joined, conch_device_span dead) {
  conch_device_queue *queue = chain->queue;
  const conch_pixel_hits *in = chain->in;
  size_t most = chain->most_joined;
  conch_grid grid = conch_chain_grid(most);
  conch_device_span sizes = conch_chain_filled(chain, in->count, 0);
  conch_device_span ranks = conch_chain_words(chain, most), keys = conch_chain_words(chain, most);
  CONCH_LAUNCH(queue, count_bones, grid, joined.count, joined.outer, sizes, ranks);
  conch_chain_limit(
      chain, &chain->hits, sizes,
      (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublets,
                           .most_per_parent = (uint32_t)chain->settings->max_doublets_per_hit,
                           .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS});
  conch_device_span firsts = conch_enqueue_offsets(queue, sizes, in->count);

  conch_device_span x = conch_chain_words(chain, most), y = conch_chain_words(chain, most);
  conch_device_span z = conch_chain_words(chain, most), modules = conch_chain_words(chain, most);
  CONCH_LAUNCH(queue, place_bones, grid, chain->cuts, joined.count, joined.inner, joined.outer,
               ranks, firsts, chain->regions, in->x, in->y, in->z, in->module, x, y, z, modules,
               keys);
  CONCH_LAUNCH(queue, compare_bones, conch_chain_grid(in->count), chain->cuts, firsts, x, y, z,
               modules, keys, dead);
}

void conch_chain_count_connections(conch_chain *chain) {
  joined_doublets joined = write_links(chain);
  conch_device_span dead = conch_device_queue_scratch(chain->queue, chain->most_joined);
  conch_enqueue_fill(chain->queue, dead, 0);
  if (chain->settings->fishbone) run_fishbone(chain, joined, dead);
  conch_device_span sizes = conch_chain_filled(chain, chain->hits.count, 0);
  chain->link_middles = conch_chain_words(chain, chain->links.count);
  chain->link_lasts = conch_chain_words(chain, chain->links.count);
  CONCH_LAUNCH(chain->queue, key_live_links, conch_chain_grid(chain->links.count),
               chain->link_records, dead, chain->link_middles, chain->link_lasts, sizes);
  conch_chain_count(chain, &chain->connections, &chain->hits, sizes,
                    (conch_chain_bounds){.most = INT32_MAX});
}

void conch_chain_write_connections(conch_chain *chain) {
  size_t count = chain->connections.count;
  chain->connection_records =
      conch_device_queue_scratch(chain->queue, count * sizeof(conch_connection));
  CONCH_LAUNCH(chain->queue, order_connections, conch_chain_grid(chain->links.count),
               chain->link_records, chain->link_middles, chain->link_lasts, chain->links.firsts,
               chain->connections.firsts, chain->connection_records);
  if (!conch_chain_wants(chain, CONCH_CONNECTION_HITS)) return;
  conch_device_span hits = conch_chain_output(chain, CONCH_CONNECTION_HITS, &chain->connections);
  CONCH_LAUNCH(chain->queue, give_connections, conch_chain_grid(count), chain->connection_records,
               chain->regions, chain->hits.event_starts, hits);
}
