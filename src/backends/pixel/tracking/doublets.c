// Queues the search for doublets.
#include "backends/pixel/tracking/chain.h"

static void sort_hits(conch_chain *chain) {
  const conch_pixel_hits *in = chain->in;
  size_t layers = chain->events * CONCH_PIXEL_LAYERS;
  chain->regions = conch_chain_filled(chain, in->count, 0xff);
  chain->sorted.table = conch_chain_words(chain, layers * CONCH_PHI_TABLE);
  chain->sorted.phi = conch_chain_words(chain, 2 * in->count);
  chain->sorted.r = conch_chain_words(chain, 2 * in->count);
  chain->sorted.z = conch_chain_words(chain, 2 * in->count);
  chain->sorted.size = conch_chain_words(chain, 2 * in->count);
  chain->sorted.hit = conch_chain_words(chain, 2 * in->count);
  CONCH_LAUNCH(chain->queue, sort_hits_by_phi, conch_groups(layers, 0, CONCH_GROUP_MEMBERS),
               in->layer_starts, in->iphi, in->r, in->z, in->size_y, chain->regions,
               chain->sorted.table, chain->sorted.phi, chain->sorted.r, chain->sorted.z,
               chain->sorted.size, chain->sorted.hit,
               conch_shared(CONCH_PHI_BINS * sizeof(uint32_t)),
               conch_shared(CONCH_GROUP_MEMBERS * sizeof(uint32_t)));
}

void conch_chain_count_candidates(conch_chain *chain) {
  sort_hits(chain);
  conch_device_span sizes = conch_chain_words(chain, chain->hits.count);
  CONCH_LAUNCH(chain->queue, count_candidates, conch_chain_grid(chain->hits.count), chain->cuts,
               chain->regions, chain->in->iphi, chain->in->z, chain->sorted.table, sizes);
  conch_chain_count(chain, &chain->candidates, &chain->hits, sizes,
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublet_candidates,
                                         .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS,
                                         .item_bytes = 1});
}

// Returns each hit's count. With `placing`, `firsts` are the doublets', and else the candidates'.
static conch_device_span search(conch_chain *chain, uint32_t placing, conch_device_span firsts,
                                size_t room) {
  const conch_pixel_hits *in = chain->in;
  conch_device_span sizes = conch_chain_words(chain, in->count);
  chain->doublet.outer = conch_chain_words(chain, room + CONCH_MOST_LANES);
  chain->doublet.dr = conch_chain_words(chain, room + CONCH_MOST_LANES);
  chain->doublet.dz = conch_chain_words(chain, room + CONCH_MOST_LANES);
  CONCH_LAUNCH(chain->queue, find_doublets, conch_chain_grid(in->count), chain->cuts, placing,
               (uint32_t)room, firsts, chain->regions, in->iphi, in->r, in->z, in->size_y,
               in->module, chain->sorted.table, chain->sorted.phi, chain->sorted.r, chain->sorted.z,
               chain->sorted.size, chain->sorted.hit, chain->doublet.outer, chain->doublet.dr,
               chain->doublet.dz, sizes);
  return sizes;
}

void conch_chain_find_doublets(conch_chain *chain) {
  // With the usual cuts about one candidate in six is a doublet.
  size_t room = conch_chain_guess_room(chain, chain->candidates.count / 4, chain->hits.count);
  conch_chain_count(
      chain, &chain->doublets, &chain->hits, search(chain, false, chain->candidates.firsts, room),
      (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublets,
                           .most_per_parent = (uint32_t)chain->settings->max_doublets_per_hit,
                           .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS,
                           .item_bytes = 16});
}

// Users get them by pair, inner hit and outer hit, which the chain itself has no need for.
static void give_doublets(conch_chain *chain) {
  conch_device_queue *queue = chain->queue;
  size_t count = chain->doublets.count;
  conch_grid grid = conch_chain_grid(count);
  conch_device_span inner = conch_chain_words(chain, count);
  conch_device_span outer = conch_chain_words(chain, count);
  conch_device_span keys = conch_chain_words(chain, 2 * count);
  CONCH_LAUNCH(queue, copy_doublets, conch_chain_grid(chain->hits.count), chain->doublets.firsts,
               chain->doublet.outer, inner, outer);
  conch_enqueue_sort(queue, outer, inner, count, conch_chain_key_bits(chain->hits.count));
  CONCH_LAUNCH(queue, key_doublets, grid, chain->cuts, chain->regions, inner, outer, keys);
  conch_enqueue_sort(queue, keys, outer, count,
                     32 + conch_chain_key_bits(chain->events * CONCH_LAYER_PAIRS));
  conch_device_span hits = conch_chain_output(chain, CONCH_DOUBLET_HITS, &chain->doublets);
  conch_device_span pairs = conch_chain_output(chain, CONCH_DOUBLET_PAIR, &chain->doublets);
  CONCH_LAUNCH(queue, give_doublets, grid, keys, outer, chain->hits.event_starts, hits, pairs);
}

void conch_chain_write_doublets(conch_chain *chain) {
  if (!conch_chain_guess_held(chain, &chain->doublets))
    search(chain, true, chain->doublets.firsts, chain->doublets.count);
  if (conch_chain_wants(chain, CONCH_DOUBLET_HITS) || conch_chain_wants(chain, CONCH_DOUBLET_PAIR))
    give_doublets(chain);
}
