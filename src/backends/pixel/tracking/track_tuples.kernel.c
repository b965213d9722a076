// Tuples: the chains of connections that cannot go on and have enough hits.
//
// Chains can be vastly more numerous than connections, so they are counted without being walked:
// from the last place in a chain back to the first, a connection's ways are the sum of its
// successors'. The counts then lead each tuple straight to its own connections.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/group.h"

// At the last place no connection has a successor that a chain could reach, so `later` is not read.
KERNEL(count_ways, IN(conch_tracking_settings, cuts), IN(conch_connection, connections),
       IN(u32, inner), IN(u32, outer), IN(u32, regions), VALUE(u32, place), IN(u32, later),
       OUT(u32, ways)) {
  u32 hits = place + 3;
  EACH_ITEM(i) {
    conch_connection connection = connections[i];
    u32 sum = (connection.first_next == connection.end_next) & (hits >= (u32)cuts->min_hits);
    if (hits < CONCH_MOST_TRACK_HITS) {
      for (u32 next = connection.first_next; next < connection.end_next; next++)
        sum = add_saturating(sum, later[next]);
    }
    if (place == 0) {
      u32 from = layer_of_region(regions[inner[connection.doublets[0]]]);
      u32 to = layer_of_region(regions[outer[connection.doublets[0]]]);
      sum *= cuts->layers[from].start_layers >> to & 1;
    }
    ways[i] = sum;
  }
}

// The last of `count` parents whose items begin at or before `item`.
FUNCTION u32 parent_of(const GLOBAL u32 *firsts, u32 count, u32 item) {
  u32 parent = 0;
  for (; count > 1; count -= count / 2)
    parent += firsts[parent + count / 2] <= item ? count / 2 : 0;
  return parent;
}

KERNEL(write_tuples, IN(conch_connection, connections), VALUE(u32, connection_count), IN(u32, ways),
       IN(u32, firsts), IN(i32, inner), IN(i32, outer), OUT(i32, hit_rows),
       OUT(i32, doublet_rows)) {
  u32 start = parent_of(firsts, connection_count, first_item);
  EACH_ITEM(tuple) {
    while (firsts[start + 1] <= tuple) start++;
    GLOBAL i32 *hits = hit_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    GLOBAL i32 *doublets = doublet_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    UNROLL for (u32 i = 0; i < CONCH_MOST_TRACK_HITS; i++) hits[i] = doublets[i] = -1;
    conch_connection at = connections[start];
    doublets[0] = (i32)at.doublets[0];
    hits[0] = inner[at.doublets[0]];
    hits[1] = outer[at.doublets[0]];
    for (u32 place = 1, skipped = tuple - firsts[start];; place++) {
      doublets[place] = (i32)at.doublets[1];
      hits[place + 1] = outer[at.doublets[1]];
      if (at.first_next == at.end_next) break;
      const GLOBAL u32 *ways_here = ways + (u64)place * connection_count;
      u32 next = at.first_next;
      for (; skipped >= ways_here[next]; next++) skipped -= ways_here[next];
      at = connections[next];
    }
  }
}

KERNEL(give_tuple_hits, IN(i32, hit_rows), IN(u32, regions), IN(u32, hit_starts), OUT(i32, given)) {
  EACH_ITEM(tuple) {
    u64 row = (u64)tuple * CONCH_MOST_TRACK_HITS;
    renumber_hits(hit_rows + row, regions, hit_starts, given + row);
  }
}

KERNEL(find_longest_tuples, IN(i32, doublet_rows), OUT(u32, longest)) {
  EACH_ITEM(tuple) {
    const GLOBAL i32 *doublets = doublet_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    u32 length = row_length(doublets);
    for (u32 i = 0; i < length; i++) atomic_max_u32(&longest[doublets[i]], length);
  }
}

// A tuple that shares a doublet with a longer one is a duplicate, and is not worth a fit.
KERNEL(mark_early_duplicates, IN(i32, doublet_rows), IN(u32, longest), OUT(u8, quality),
       OUT(u8, fit_three), OUT(u8, fit_more)) {
  EACH_ITEM(tuple) {
    const GLOBAL i32 *doublets = doublet_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    u32 length = row_length(doublets), rival = 0;
    for (u32 i = 0; i < length; i++) rival = max_u32(rival, longest[doublets[i]]);
    quality[tuple] = rival > length ? CONCH_QUALITY_DUPLICATE : CONCH_QUALITY_BAD;
    fit_three[tuple] = (rival == length) & (length == 2);
    fit_more[tuple] = (rival == length) & (length > 2);
  }
}
