// Queues the search for doublets.
#include "backends/pixel/tracking/chain.h"

enum { GRAIN = 1024 };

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
  CONCH_LAUNCH(chain->queue, sort_hits_by_phi, conch_groups(layers, 4, CONCH_GROUP_MEMBERS),
               in->layer_starts, in->iphi, in->r, in->z, in->size_y, chain->regions,
               chain->sorted.table, chain->sorted.phi, chain->sorted.r, chain->sorted.z,
               chain->sorted.size, chain->sorted.hit,
               conch_shared(CONCH_PHI_BINS * sizeof(uint32_t)),
               conch_shared(CONCH_GROUP_MEMBERS * sizeof(uint32_t)));
}

void conch_chain_count_candidates(conch_chain *chain) {
  sort_hits(chain);
  conch_device_span sizes = conch_chain_words(chain, chain->hits.count);
  CONCH_LAUNCH(chain->queue, count_candidates, conch_items(chain->hits.count, 8 * GRAIN),
               chain->cuts, chain->regions, chain->in->iphi, chain->in->z, chain->sorted.table,
               sizes);
  conch_chain_count(chain, &chain->candidates, &chain->hits, sizes,
                    (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublet_candidates,
                                         .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS,
                                         .item_bytes = 4});
}

void conch_chain_find_doublets(conch_chain *chain) {
  const conch_pixel_hits *in = chain->in;
  conch_device_span sizes = conch_chain_words(chain, in->count);
  chain->found = conch_chain_words(chain, chain->candidates.count + CONCH_MOST_LANES * in->count);
  chain->found_starts = conch_chain_words(chain, in->count);
  CONCH_LAUNCH(chain->queue, find_doublets, conch_items(in->count, GRAIN), chain->cuts,
               chain->regions, in->iphi, in->r, in->z, in->size_y, in->module, chain->sorted.table,
               chain->sorted.phi, chain->sorted.r, chain->sorted.z, chain->sorted.size,
               chain->sorted.hit, chain->candidates.firsts, chain->found, chain->found_starts,
               sizes);
  conch_chain_count(
      chain, &chain->doublets, &chain->hits, sizes,
      (conch_chain_bounds){.most = (uint32_t)chain->settings->max_doublets,
                           .most_per_parent = (uint32_t)chain->settings->max_doublets_per_hit,
                           .flag = CONCH_PIXEL_TOO_MANY_DOUBLETS,
                           .item_bytes = 40});
}

// Users get them by pair first, which the chain itself has no need for.
static void give_doublets(conch_chain *chain) {
  size_t count = chain->doublets.count;
  conch_grid grid = conch_items(count, 16 * GRAIN);
  conch_device_span keys = conch_chain_words(chain, count), order = conch_chain_words(chain, count);
  CONCH_LAUNCH(chain->queue, key_doublets_by_pair, grid, chain->cuts, chain->regions,
               chain->doublet.inner, chain->doublet.outer, keys, order);
  conch_enqueue_sort(chain->queue, keys, order, count,
                     highest_bit((uint32_t)chain->events * CONCH_LAYER_PAIRS) + 1);
  conch_device_span hits = conch_chain_output(chain, CONCH_DOUBLET_HITS, &chain->doublets);
  conch_device_span pairs = conch_chain_output(chain, CONCH_DOUBLET_PAIR, &chain->doublets);
  CONCH_LAUNCH(chain->queue, give_doublets, grid, keys, order, chain->hits.event_starts,
               chain->doublet.inner, chain->doublet.outer, hits, pairs);
}

void conch_chain_write_doublets(conch_chain *chain) {
  size_t count = chain->doublets.count;
  chain->doublet.inner = conch_chain_words(chain, count);
  chain->doublet.outer = conch_chain_words(chain, count);
  chain->doublet.dr = conch_chain_words(chain, count);
  chain->doublet.dz = conch_chain_words(chain, count);
  CONCH_LAUNCH(chain->queue, order_doublets, conch_items(chain->hits.count, 2 * GRAIN),
               chain->found, chain->found_starts, chain->doublets.firsts, chain->doublet.inner,
               chain->doublet.outer);
  CONCH_LAUNCH(chain->queue, measure_doublets, conch_items(count, 32 * GRAIN), chain->in->r,
               chain->in->z, chain->doublet.inner, chain->doublet.outer, chain->doublet.dr,
               chain->doublet.dz);
  if (conch_chain_wants(chain, CONCH_DOUBLET_HITS) || conch_chain_wants(chain, CONCH_DOUBLET_PAIR))
    give_doublets(chain);
}
