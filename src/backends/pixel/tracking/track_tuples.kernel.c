// Tuples: the chains of connections that cannot go on and have enough hits.
//
// Chains can be vastly more numerous than connections, so they are counted without being walked:
// from the last place in a chain back to the first, a connection's ways are the sum of its
// successors'. The counts then lead each tuple straight to its own connections.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/group.h"

// Connections are in the order of their hits, so those that begin with one doublet are a run.
KERNEL(find_successors, IN(conch_connection, connections), VALUE(u32, count),
       OUT(conch_run, successors)) {
  EACH_ITEM(i) {
    i32 doublet = connections[i].doublets[0];
    if (i == 0 || connections[i - 1].doublets[0] != doublet) successors[doublet].first = i;
    if (i + 1 == count || connections[i + 1].doublets[0] != doublet)
      successors[doublet].end = i + 1;
  }
}

// At the last place no connection has a successor that a chain could reach, so `later` is not read.
KERNEL(count_ways, IN(conch_tracking_settings, cuts), IN(conch_connection, connections),
       IN(conch_run, successors), IN(u32, regions), VALUE(u32, place), IN(u32, later),
       OUT(u32, ways)) {
  u32 hits = place + 3;
  EACH_ITEM(i) {
    const GLOBAL conch_connection *connection = &connections[i];
    conch_run next = successors[connection->doublets[1]];
    u32 sum = (next.first == next.end) & (hits >= (u32)cuts->min_hits);
    if (hits < CONCH_MOST_TRACK_HITS) {
      for (; next.first < next.end; next.first++) sum = add_saturating(sum, later[next.first]);
    }
    if (place == 0) {
      u32 pair = pair_between(cuts, regions[connection->hits[0]], regions[connection->hits[1]]);
      sum *= cuts->start_pairs >> pair & 1;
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

KERNEL(write_tuples, IN(conch_connection, connections), VALUE(u32, connection_count),
       IN(conch_run, successors), IN(u32, ways), IN(u32, firsts), OUT(i32, hit_rows),
       OUT(i32, doublet_rows)) {
  u32 start = parent_of(firsts, connection_count, first_item);
  EACH_ITEM(tuple) {
    while (firsts[start + 1] <= tuple) start++;
    GLOBAL i32 *hits = hit_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    GLOBAL i32 *doublets = doublet_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    UNROLL for (u32 i = 0; i < CONCH_MOST_TRACK_HITS; i++) hits[i] = doublets[i] = -1;
    const GLOBAL conch_connection *at = &connections[start];
    doublets[0] = at->doublets[0];
    hits[0] = at->hits[0];
    hits[1] = at->hits[1];
    for (u32 place = 1, skipped = tuple - firsts[start];; place++) {
      doublets[place] = at->doublets[1];
      hits[place + 1] = at->hits[2];
      conch_run next = successors[at->doublets[1]];
      if (next.first == next.end) break;
      const GLOBAL u32 *ways_here = ways + (u64)place * connection_count;
      while (skipped >= ways_here[next.first]) skipped -= ways_here[next.first++];
      at = &connections[next.first];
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
    EACH_IN_ROW(i, doublets) group_max_u32(&longest[doublets[i]], length);
  }
}

// A tuple that shares a doublet with a longer one is a duplicate, and is not worth a fit.
KERNEL(mark_early_duplicates, IN(i32, doublet_rows), IN(u32, longest), OUT(u8, quality),
       OUT(u8, fit_three), OUT(u8, fit_more)) {
  EACH_ITEM(tuple) {
    const GLOBAL i32 *doublets = doublet_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    u32 length = row_length(doublets), rival = 0;
    EACH_IN_ROW(i, doublets) rival = max_u32(rival, longest[doublets[i]]);
    quality[tuple] = rival > length ? CONCH_QUALITY_DUPLICATE : CONCH_QUALITY_BAD;
    fit_three[tuple] = (rival == length) & (length == 2);
    fit_more[tuple] = (rival == length) & (length > 2);
  }
}
