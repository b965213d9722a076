// The tracking of one part, between its steps.
//
//   hits -> candidates -> doublets -> alignments -> links -> connections -> tuples -> tracks
//                                                                                  -> vertices
//
// Each is a list, in which each item of a parent list has a run of consecutive items. A kernel
// finds the runs' sizes, the host learns the totals, and a second kernel writes the items. Up to
// the connections the parents are the first hits. Within a run the order is left to chance until
// the connections, which are few enough to sort by their hits; all that follows keeps that order.
#pragma once

#include "backends/pixel/tracking/records.h"
#include "backends/pixel/tracking/tracking.h"
#include "device/primitives.h"

// The places in conch_tracking_outputs, in the order in which the steps make them.
typedef enum conch_tracking_output {
  CONCH_DOUBLET_HITS,
  CONCH_DOUBLET_PAIR,
  CONCH_CONNECTION_HITS,
  CONCH_TUPLE_HITS,
  CONCH_TUPLE_PARAMETERS,
  CONCH_TUPLE_CHI2,
  CONCH_TUPLE_QUALITY,
  CONCH_TRACK_PT,
  CONCH_TRACK_ETA,
  CONCH_TRACK_PHI,
  CONCH_TRACK_TIP,
  CONCH_TRACK_ZIP,
  CONCH_TRACK_CHI2,
  CONCH_TRACK_CHARGE,
  CONCH_TRACK_HITS,
  CONCH_TRACK_COVARIANCE,
  CONCH_TRACK_VERTEX,
  CONCH_VERTEX_Z,
  CONCH_VERTEX_SUM_PT2,
  CONCH_VERTEX_Z_ERROR,
  CONCH_VERTEX_CHI2,
  CONCH_VERTEX_NDOF,
  CONCH_TRACKING_OUTPUTS,
} conch_tracking_output;

typedef struct conch_chain_list {
  conch_device_span firsts;  // uint32: where each parent's items begin, and where the last's end
  // These are known once the step that counted the list is over.
  conch_device_span event_starts;  // uint32: events + 1
  const uint32_t *offsets;         // the same on the host
  size_t count;
} conch_chain_list;

// What one event may have of a list. An event that has more is flagged, and gets none of it nor of
// the lists after it.
typedef struct conch_chain_bounds {
  uint32_t most, most_per_parent, flag;
  size_t item_bytes;  // about how much memory the later steps take for each item
} conch_chain_bounds;

typedef struct conch_chain {
  conch_tracking *tracking;
  conch_device_queue *queue;
  const conch_tracking_settings *settings;
  const conch_pixel_hits *in;
  size_t events, next_step;
  conch_device_span cuts;   // `settings`, on the device
  conch_device_span flags;  // uint32 for each event

  // The list whose counts are on their way, and where each event's count and flags arrive.
  conch_chain_list *counted;
  size_t counted_item_bytes;
  uint32_t *arriving_counts, *arriving_flags;
  size_t guess;  // how many of its items the CPU can write as it counts them

  conch_chain_list hits, candidates, doublets, alignments, links, connections, tuples, tracks,
      vertices;

  conch_device_span regions;  // of each hit
  struct {
    conch_device_span table, phi, r, z, size, hit;
  } sorted;
  struct {
    conch_device_span outer, dr, dz;
  } doublet;
  struct {
    conch_device_span hit, first, second;  // the first hit, and the two doublets
  } alignment;
  conch_device_span connected;  // uint32 for each alignment: 1 if it is a link
  conch_device_span link_records, link_middles, link_lasts;
  size_t most_joined;
  conch_device_span connection_records;
  conch_device_span successors;  // conch_run: the connections that begin with each joined doublet
  conch_device_span ways;  // for each place in a chain and each connection, the chains from there
  struct {
    conch_device_span hits, doublets, quality, helix, chi2, zip_variance, covariance;
  } tuple;
  conch_device_span vertex_tracks;
  // Track t may be the root of vertex slot 2 t, from which slot 2 t + 1 may split.
  conch_device_span slots, slot_of_track;
} conch_chain;

// lists.c

// A part runs on one CPU thread, so the group_ atomics are safe across its items too.
static inline conch_grid conch_chain_grid(size_t items) {
  return conch_items(items, 0);
}

// The bits of a sort key that is at most `largest`.
static inline unsigned conch_chain_key_bits(size_t largest) {
  return highest_bit((uint32_t)largest | 1) + 1;
}

// Scratch for `count` numbers of four bytes, and the same with each byte set.
conch_device_span conch_chain_words(conch_chain *chain, size_t count);
conch_device_span conch_chain_filled(conch_chain *chain, size_t count, uint8_t byte);
// Applies a limit to the uint32 `sizes`, one for each of `parents`, and returns each event's total.
conch_device_span conch_chain_limit(conch_chain *chain, const conch_chain_list *parents,
                                    conch_device_span sizes, conch_chain_bounds limit);
// Does so too, and ends the step: the next one finds `list` complete.
void conch_chain_count(conch_chain *chain, conch_chain_list *list, const conch_chain_list *parents,
                       conch_device_span sizes, conch_chain_bounds limit);
conch_status conch_chain_receive_counts(conch_chain *chain);

// The two long searches would cost the CPU twice as much if it counted first. So it writes as it
// counts, into room of a guessed size, and searches again only if that did not hold. A device only
// counts at first. The room that is returned has a margin for the longest scan of the search.
size_t conch_chain_guess_room(conch_chain *chain, size_t guess, size_t longest_scan);
bool conch_chain_guess_held(const conch_chain *chain, const conch_chain_list *list);

bool conch_chain_wants(const conch_chain *chain, conch_tracking_output output);
// Makes an output with a row for each item of `list`, and returns the scratch for its values.
conch_device_span conch_chain_output(conch_chain *chain, conch_tracking_output output,
                                     const conch_chain_list *list);

// The steps, in order. doublets.c:
void conch_chain_count_candidates(conch_chain *chain);
void conch_chain_find_doublets(conch_chain *chain);
void conch_chain_write_doublets(conch_chain *chain);
// connections.c:
void conch_chain_count_alignments(conch_chain *chain);
void conch_chain_count_links(conch_chain *chain);
void conch_chain_count_connections(conch_chain *chain);
void conch_chain_write_connections(conch_chain *chain);
// tracks.c:
void conch_chain_count_tuples(conch_chain *chain);
void conch_chain_write_tuples(conch_chain *chain);
void conch_chain_fit(conch_chain *chain);
void conch_chain_choose_tracks(conch_chain *chain);
void conch_chain_write_tracks(conch_chain *chain);
// vertices.c:
void conch_chain_find_vertices(conch_chain *chain);
void conch_chain_write_vertices(conch_chain *chain);
