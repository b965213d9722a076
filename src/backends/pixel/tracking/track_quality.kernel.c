// From fitted tuples to good tracks: the quality cuts, and the removal of duplicates.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/kernel.h"
#include "device/dialect/math.h"

FUNCTION f32 pt_of(conch_helix helix) {
  return 1.0f / abs_f32(helix.q_over_pt);
}

// A NaN fails whichever comparison it meets.
FUNCTION bool is_good(const GLOBAL conch_tracking_settings *cuts, conch_helix helix, f32 chi2,
                      bool longer) {
  const GLOBAL f32 *terms = cuts->track_chi2_polynomial;
  f32 pt = pt_of(helix), p = min_f32(pt, cuts->track_chi2_max_pt);
  f32 max_chi2 = cuts->track_max_chi2 * (terms[0] + p * (terms[1] + p * (terms[2] + p * terms[3])));
  return (chi2 < max_chi2) & (pt > cuts->track_min_pt[longer]) &
         (abs_f32(helix.tip) < cuts->track_max_tip[longer]) &
         (abs_f32(helix.zip) < cuts->track_max_zip[longer]) & (abs_f32(helix.phi) < INFINITY_F32) &
         (abs_f32(helix.cot_theta) < INFINITY_F32);
}

KERNEL(judge_tuples, IN(conch_tracking_settings, cuts), IN(i32, hit_rows), IN(conch_helix, helices),
       IN(f32, chi2), OUT(u8, quality), OUT(u8, good)) {
  EACH_ITEM(tuple) {
    bool longer = hit_rows[(u64)tuple * CONCH_MOST_TRACK_HITS + 3] >= 0;
    bool fitted = quality[tuple] == CONCH_QUALITY_BAD;
    good[tuple] = fitted & is_good(cuts, helices[tuple], chi2[tuple], longer);
    quality[tuple] |= CONCH_QUALITY_GOOD * good[tuple];
  }
}

// A contest for doublets or for hits. The lowest score wins, and every track is judged against
// those that were good before the contest, so the order cannot matter. Scores from BY_TIP on stand
// for |tip|, and of equal ones only the first track wins. Those below it stand for a length, which
// tracks may share.
#define BY_TIP CONCH_MOST_TRACK_HITS
// The score of a tuple that lost an earlier contest. To enter it costs less than a branch.
#define NO_SCORE 0xffffffffu

// Only the tuples that passed the cuts enter, which in a busy event are few.
#define EACH_ENTRANT(i)                         \
  end_item = min_u32(end_item, *entrant_count); \
  EACH_ITEM(i)

KERNEL(enter_scores, IN(u32, entrants), IN(u32, entrant_count), VALUE(u32, for_hits),
       IN(i32, prize_rows), IN(u8, quality), IN(conch_helix, helices), OUT(u32, scores),
       OUT(u32, best)) {
  EACH_ENTRANT(entrant) {
    u32 tuple = entrants[entrant];
    const GLOBAL i32 *prizes = prize_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    u32 score = BY_TIP + bits_of_f32(abs_f32(helices[tuple].tip));
    if (for_hits && prizes[3] >= 0) score = CONCH_MOST_TRACK_HITS - row_length(prizes);
    scores[entrant] = score |= NO_SCORE * (quality[tuple] != CONCH_QUALITY_GOOD);
    EACH_IN_ROW(i, prizes) group_min_u32(&best[prizes[i]], score);
  }
}

KERNEL(break_ties, IN(u32, entrants), IN(u32, entrant_count), IN(i32, prize_rows), IN(u32, scores),
       IN(u32, best), OUT(u32, winners)) {
  EACH_ENTRANT(entrant) {
    u32 tuple = entrants[entrant];
    const GLOBAL i32 *prizes = prize_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    EACH_IN_ROW(i, prizes) {
      group_min_u32(&winners[prizes[i]], tuple | NO_SCORE * (best[prizes[i]] != scores[entrant]));
    }
  }
}

KERNEL(mark_losers, IN(u32, entrants), IN(u32, entrant_count), IN(i32, prize_rows), IN(u32, scores),
       IN(u32, best), IN(u32, winners), OUT(u8, quality)) {
  EACH_ENTRANT(entrant) {
    u32 tuple = entrants[entrant];
    const GLOBAL i32 *prizes = prize_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    u32 score = scores[entrant], beaten = 0;
    const GLOBAL u32 *verdicts = score < BY_TIP ? best : winners;
    EACH_IN_ROW(i, prizes) beaten |= verdicts[prizes[i]] ^ (score < BY_TIP ? score : tuple);
    quality[tuple] =
        ((score != NO_SCORE) & (beaten != 0)) ? CONCH_QUALITY_DUPLICATE : quality[tuple];
  }
}

KERNEL(count_good_tuples, IN(u8, quality), OUT(u32, sizes)) {
  EACH_ITEM(tuple) sizes[tuple] = quality[tuple] == CONCH_QUALITY_GOOD;
}

KERNEL(write_tracks, IN(conch_tracking_settings, cuts), IN(u32, firsts), IN(i32, hit_rows),
       IN(conch_helix, helices), IN(f32, tuple_chi2), IN(f32, zip_variances), IN(u32, regions),
       IN(u32, hit_starts), OUT(f32, pt), OUT(f32, eta), OUT(f32, phi), OUT(f32, tip),
       OUT(f32, zip), OUT(f32, chi2), OUT(i8, charge), OUT(i32, track_hits),
       OUT(conch_vertex_track, vertex_tracks)) {
  EACH_ITEM(tuple) {
    u32 track = firsts[tuple];
    if (track == firsts[tuple + 1]) continue;
    const GLOBAL i32 *hits = hit_rows + (u64)tuple * CONCH_MOST_TRACK_HITS;
    conch_helix helix = helices[tuple];
    pt[track] = pt_of(helix);
    eta[track] = asinh_f32(helix.cot_theta);
    phi[track] = helix.phi;
    tip[track] = helix.tip;
    zip[track] = helix.zip;
    chi2[track] = tuple_chi2[tuple];
    charge[track] = helix.q_over_pt < 0 ? -1 : 1;
    renumber_hits(hits, regions, hit_starts, track_hits + (u64)track * CONCH_MOST_TRACK_HITS);

    f32 variance = zip_variances[tuple];
    bool takes_part = row_length(hits) >= (u32)cuts->vertex_min_hits &&
                      pt_of(helix) >= cuts->vertex_min_pt && variance > 0 &&
                      variance < INFINITY_F32;
    conch_vertex_track seen = {helix.zip, takes_part ? variance : 0, pt_of(helix),
                               event_of_region(regions[hits[0]])};
    vertex_tracks[track] = seen;
  }
}

KERNEL(write_track_covariances, IN(u32, firsts), IN(f32, of_tuples), OUT(f32, of_tracks)) {
  EACH_ITEM(tuple) {
    u64 track = firsts[tuple];
    if (track == firsts[tuple + 1]) continue;
    for (u32 i = 0; i < CONCH_COVARIANCES; i++)
      of_tracks[track * CONCH_COVARIANCES + i] = of_tuples[(u64)tuple * CONCH_COVARIANCES + i];
  }
}
