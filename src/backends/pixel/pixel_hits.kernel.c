// From sorted digis to clusters and hits.
//
// A cluster is a tree of digis whose root is its first. No cluster reaches across an empty column,
// so each stretch of occupied columns is one thread's alone, and nothing here needs an atomic.
#include "backends/pixel/digi.h"
#include "device/dialect/append.h"
#include "device/dialect/group.h"
#include "device/dialect/rows.h"

enum { LOOK_BACK_STEPS = 4 };  // divides PIXEL_LEADING_HOLES

FUNCTION vi32 only_if(mask32 on, vi32 x) {
  return select_vi32(on, x, splat_vi32(0));
}

// Finds the earlier digis that touch each one, X:    C
//                                                    B X     rows rise upwards
//                                                    A D
// Neighbours in the order D, A, B, C touch each other, and B touches D. So one link is enough,
// unless C is there, B is not, and A or D is. A digi without a link gets itself.
KERNEL(link_pixel_digis, IN(u32, pixels), IN(i32, slots), OUT(i32, parents), OUT(i32, bridges)) {
  enum { TO_A = PIXEL_COLUMN_STEP + 1, TO_B = TO_A - 1, TO_C = TO_A - 2, TO_D = 1 };
  EACH_VECTOR(i, live) {
    vu32 pixel = load_vu32(pixels + i, LANES);
    vi32 slot = load_vi32(slots + i, LANES);
    mask32 looking = (pixel != PIXEL_HOLE) & (lane_numbers() < live);
    slot = select_vi32(looking, slot, splat_vi32(-1));
    vi32 to_b = splat_vi32(0), to_c = to_b, to_lower = to_b, back = to_b;
    // Several steps at a time, since the loop's end is hard to predict.
    for (u32 from = i; any_32(looking);) {
      UNROLL for (u32 step = 0; step < LOOK_BACK_STEPS; step++) {
        from--;
        back += 1;
        mask32 same_slot = slot == load_vi32(slots + from, LANES);
        vi32 gap = (vi32)(pixel - load_vu32(pixels + from, LANES)), here = only_if(same_slot, back);
        to_b |= only_if(gap == TO_B, here);
        to_c |= only_if(gap == TO_C, here);
        to_lower = max_vi32(to_lower, only_if((gap == TO_A) | (gap == TO_D), here));
        looking = same_slot & (gap < TO_A);
      }
    }
    vi32 own = (vi32)(i + lane_numbers()), to_side = select_vi32(to_lower != 0, to_lower, to_c);
    store_vi32(parents + i, live, own - select_vi32(to_b != 0, to_b, to_side));
    store_vi32(bridges + i, live, own - only_if((to_b == 0) & (to_lower != 0), to_c));
  }
}

FUNCTION bool begins_stretch(const GLOBAL u32 *pixels, const GLOBAL u32 *slots, u32 i) {
  return pixels[i] == PIXEL_HOLE || slots[i] != slots[i - 1] ||
         pixels[i] / PIXEL_COLUMN_STEP > pixels[i - 1] / PIXEL_COLUMN_STEP + 1;
}

// The whole of each stretch that begins from `first` up to `end`.
FUNCTION group_run stretches_of(const GLOBAL u32 *pixels, const GLOBAL u32 *slots, u32 count,
                                u32 first, u32 end) {
  group_run run = {first, end};
  while (run.first < end && !begins_stretch(pixels, slots, run.first)) run.first++;
  while (run.first < end && run.end < count && !begins_stretch(pixels, slots, run.end)) run.end++;
  return run;
}

// Halves the path on its way.
FUNCTION u32 find_root(GLOBAL u32 *parents, u32 i) {
  while (parents[i] != i) {
    parents[i] = parents[parents[i]];
    i = parents[i];
  }
  return i;
}

// Makes each digi's parent its root. A root's total is its cluster's charge; all others are 0.
KERNEL(join_pixel_clusters, IN(u32, pixels), IN(u32, slots), IN(u32, charges), IN(u32, bridges),
       VALUE(u32, count), OUT(u32, parents), OUT(u32, totals)) {
  group_run run = stretches_of(pixels, slots, count, first_item, end_item);
  for (u32 i = run.first; i < run.end; i += LANES) {
    mask32 bridged = load_vu32(bridges + i, LANES) != i + lane_numbers();
    for (u32 rest = lane_bits_32(bridged) & first_lanes(run.end - i); rest; rest &= rest - 1) {
      u32 digi = i + lowest_bit(rest);
      u32 a = find_root(parents, digi), b = find_root(parents, bridges[digi]);
      parents[max_u32(a, b)] = min_u32(a, b);
    }
  }
  for (u32 i = run.first; i < run.end; i++) {
    u32 root = parents[i] = parents[parents[i]];
    totals[i] = 0;
    u32 total = totals[root] + charges[i];
    totals[root] = total < charges[i] ? ~0u : total;
  }
}

KERNEL(cut_pixel_clusters, IN(u32, slots), IN(u32, totals), VALUE(pixel_calibration, calibration),
       OUT(u32, is_hit)) {
  EACH_VECTOR(i, live) {
    vu32 module = (load_vu32(slots + i, live) - 1) % CONCH_PIXEL_MODULES;
    vu32 threshold = select_vu32(module < CONCH_PIXEL_INNERMOST_MODULES,
                                 splat_vu32((u32)calibration.cluster_threshold[0]),
                                 splat_vu32((u32)calibration.cluster_threshold[1]));
    store_vu32(is_hit + i, live, (vu32)(load_vu32(totals + i, live) > threshold) & 1);
  }
}

enum { ROW_MASK = PIXEL_COLUMN_STEP - 1, COLUMN_MASK = 511 };

// The four edges are treated alike, which makes one short vector of them.
FUNCTION void push_edges(GLOBAL pixel_outline *outline, u32 pixel, i32 charge) {
  const u32 masks[4] = {ROW_MASK, ROW_MASK, COLUMN_MASK * PIXEL_COLUMN_STEP,
                        COLUMN_MASK * PIXEL_COLUMN_STEP};
  const u32 flips[4] = {~0u, 0, ~0u, 0};
  for (u32 edge = 0; edge < 4; edge++) {
    i32 reach = (i32)((pixel ^ flips[edge]) & masks[edge]), old = outline->reach[edge];
    outline->charge[edge] = (outline->charge[edge] & -(reach <= old)) + (charge & -(reach >= old));
    outline->reach[edge] = max_i32(old, reach);
  }
}

// `numbers` counts the hits before each digi. The outlines start as zeros.
KERNEL(outline_pixel_clusters, IN(u32, pixels), IN(u32, slots), IN(u32, charges), IN(u32, roots),
       IN(u32, numbers), VALUE(u32, count), OUT(pixel_outline, outlines), OUT(u32, hit_roots)) {
  group_run run = stretches_of(pixels, slots, count, first_item, end_item);
  for (u32 i = run.first; i < run.end; i++) {
    u32 root = roots[i], hit = numbers[root];
    if (numbers[root + 1] == hit) continue;
    push_edges(&outlines[hit], pixels[i], (i32)charges[i]);
    hit_roots[hit] = root;
  }
}

// Each digi's hit, by its number in the event, or -1.
KERNEL(list_pixel_digi_hits, IN(u32, charges), IN(u32, slots), IN(u32, roots), IN(u32, hit_numbers),
       IN(u32, digi_numbers), IN(u32, slot_starts), OUT(i32, out_hit)) {
  EACH_ITEM(i) {
    if (!charges[i]) continue;
    u32 hit = hit_numbers[roots[i]];
    u32 first = hit_numbers[slot_starts[pixel_slot(pixel_slot_event(slots[i]), 0)]];
    out_hit[digi_numbers[i]] = hit_numbers[roots[i] + 1] == hit ? -1 : (i32)(hit - first);
  }
}

// A cluster along one axis of its module: 0 for x and the rows, 1 for y and the columns.
typedef struct extent {
  vi32 span;  // from its first row or column to its last
  vf32 low_charge, high_charge;
  vi32 inner_low, inner_high;  // where the first ends and the last begins, in pitches
  vi32 big_ends;               // how many of those two are big
  mask32 at_edge;
} extent;

// Where a row or a column begins, in pitches.
FUNCTION vi32 start_of(vi32 pixel, u32 axis) {
  if (!axis)
    return pixel + ((pixel >= CONCH_PIXEL_CHIP_ROWS) & 1) + ((pixel > CONCH_PIXEL_CHIP_ROWS) & 1);
  vi32 chip = pixel * (65536 / CONCH_PIXEL_CHIP_COLUMNS + 1) >> 16;  // divides, for all columns
  return pixel + 2 * chip + ((pixel > chip * CONCH_PIXEL_CHIP_COLUMNS) & 1);
}

// `outline` has the bits of a pixel_outline's eight numbers.
FUNCTION extent extent_of(const vf32 *outline, u32 axis) {
  const vf32 *edges = outline + 2 * axis;
  vi32 low = (vi32)bits_of_vf32(edges[0]), high = (vi32)bits_of_vf32(edges[1]);
  low = axis ? COLUMN_MASK - low / PIXEL_COLUMN_STEP : ROW_MASK - low;
  if (axis) high /= PIXEL_COLUMN_STEP;
  i32 last = axis ? CONCH_PIXEL_COLUMNS - 1 : CONCH_PIXEL_ROWS - 1;
  extent along;
  along.span = high - low;
  along.low_charge = CONVERT(vf32, (vi32)bits_of_vf32(edges[4]));
  along.high_charge = CONVERT(vf32, (vi32)bits_of_vf32(edges[5]));
  along.inner_low = start_of(low + 1, axis);
  along.inner_high = start_of(high, axis);
  along.big_ends =
      (along.inner_low - start_of(low, axis)) + (start_of(high + 1, axis) - along.inner_high) - 2;
  along.at_edge = (low == 0) | (high == last);
  return along;
}

// A conch_pixel_module, as a row of floats.
enum { CENTRE = 0, AXES = 3, DRIFTS = 12, ERRORS = 14, ORIGIN = 20, MODULE_FLOATS = ORIGIN + 3 };

// The middle of the cluster, moved by the balance of the charge at its two ends. The particle is
// taken to come from the origin.
FUNCTION vf32 position_of(extent along, const vf32 *module, vf32 thickness, u32 axis) {
  f32 pitch = axis ? (f32)CONCH_PIXEL_PITCH_Y : (f32)CONCH_PIXEL_PITCH_X;
  f32 half_size = axis ? (f32)CONCH_PIXEL_HALF_LENGTH : (f32)CONCH_PIXEL_HALF_WIDTH;
  vf32 drift = module[DRIFTS + axis];
  vf32 middle =
      0.5f * drift + 0.5f * pitch * CONVERT(vf32, along.inner_low + along.inner_high) - half_size;
  vf32 slope = (module[ORIGIN + axis] - middle) / module[ORIGIN + 2];
  vf32 predicted = abs_vf32(thickness * slope - drift);
  vf32 width = select_vf32((along.span == 1) & (predicted <= pitch), predicted,
                           0.5f * pitch * CONVERT(vf32, 2 + along.big_ends));
  return middle + 0.5f * width * (along.high_charge - along.low_charge) /
                      (along.high_charge + along.low_charge);
}

FUNCTION vi32 size_of(extent along) {
  vf32 imbalance = 8.0f * abs_vf32(along.low_charge - along.high_charge) /
                   (along.low_charge + along.high_charge);
  vi32 size = 8 * (along.inner_high + 2 - along.inner_low + along.big_ends);
  size = min_vi32(size - CONVERT(vi32, imbalance), splat_vi32(1023));
  return select_vi32(along.at_edge, -size, size);
}

FUNCTION vf32 variance_of(extent along, const vf32 *module, u32 axis) {
  const vf32 *errors = module + ERRORS + 3 * axis;
  vf32 error =
      select_vf32(along.span > 0, errors[0], select_vf32(along.big_ends > 0, errors[2], errors[1]));
  error = select_vf32(along.at_edge, splat_vf32(axis ? 0.0085f : 0.005f), error);
  return error * error;
}

// CMS's polynomial, in which 32768 stands for pi.
FUNCTION vi32 azimuth_of(vf32 x, vf32 y) {
  vf32 sum = abs_vf32(x) + abs_vf32(y);
  vf32 t = (abs_vf32(x) - abs_vf32(y)) / select_vf32(sum > 0.0f, sum, splat_vf32(1.0f));
  t = select_vf32(x < 0.0f, -t, t);
  vf32 square = t * t;
  vf32 turn = t * (-10422.177734375f +
                   square * (3349.97412109375f +
                             square * (-1525.589599609375f + square * 406.64190673828125f)));
  vi32 azimuth = select_vi32(x < 0.0f, splat_vi32(24576), splat_vi32(8192)) + CONVERT(vi32, turn);
  return select_vi32(y < 0.0f, -azimuth, azimuth);
}

FUNCTION void store_halves(GLOBAL i16 *to, u32 live, vi32 values) {
#if LANES > 1
  typedef i16 vi16 __attribute__((vector_size(2 * LANES)));
  vi16 halves = CONVERT(vi16, values);
  if (live == LANES) {
    __builtin_memcpy(to, &halves, sizeof(halves));
    return;
  }
#endif
  for (u32 lane = 0; lane < live; lane++) to[lane] = (i16)LANE(values, lane);
}

FUNCTION vf32 global_of(const vf32 *module, vf32 local_x, vf32 local_y, u32 axis) {
  return module[AXES + axis] * local_x + module[AXES + 3 + axis] * local_y + module[CENTRE + axis];
}

KERNEL(place_pixel_hits, IN(pixel_outline, outlines), IN(u32, hit_roots), IN(u32, slots),
       IN(u32, totals), IN(conch_pixel_module, modules), IN(pixel_beam_spot, beam_spot),
       OUT(f32, out_x), OUT(f32, out_y), OUT(f32, out_z), OUT(f32, out_r), OUT(f32, out_local_x),
       OUT(f32, out_local_y), OUT(f32, out_var_x), OUT(f32, out_var_y), OUT(i16, out_iphi),
       OUT(i16, out_size_x), OUT(i16, out_size_y), OUT(i16, out_module), OUT(u32, out_charge)) {
  EACH_VECTOR(i, live) {
    vu32 hits = i + min_vu32(lane_numbers(), splat_vu32(live - 1));
    vu32 root = load_vu32(hit_roots + i, live);
    vu32 number = (gather_vu32(slots, root) - 1) % CONCH_PIXEL_MODULES;
    vf32 outline[8], module[MODULE_FLOATS];
    gather_rows_vf32((const GLOBAL f32 *)outlines, hits * 8, 8, outline);
    gather_rows_vf32((const GLOBAL f32 *)modules, number * MODULE_FLOATS, MODULE_FLOATS, module);
    vf32 thickness = select_vf32(number < CONCH_PIXEL_BARREL_MODULES,
                                 splat_vf32((f32)CONCH_PIXEL_BARREL_THICKNESS),
                                 splat_vf32((f32)CONCH_PIXEL_DISK_THICKNESS));
    extent rows = extent_of(outline, 0), columns = extent_of(outline, 1);
    vf32 local_x = position_of(rows, module, thickness, 0);
    vf32 local_y = position_of(columns, module, thickness, 1);
    vf32 x = global_of(module, local_x, local_y, 0) - beam_spot->x;
    vf32 y = global_of(module, local_x, local_y, 1) - beam_spot->y;
    store_vf32(out_x + i, live, x);
    store_vf32(out_y + i, live, y);
    store_vf32(out_z + i, live, global_of(module, local_x, local_y, 2) - beam_spot->z);
    store_vf32(out_r + i, live, sqrt_vf32(x * x + y * y));
    store_vf32(out_local_x + i, live, local_x);
    store_vf32(out_local_y + i, live, local_y);
    store_vf32(out_var_x + i, live, variance_of(rows, module, 0));
    store_vf32(out_var_y + i, live, variance_of(columns, module, 1));
    store_halves(out_iphi + i, live, azimuth_of(x, y));
    store_halves(out_size_x + i, live, size_of(rows));
    store_halves(out_size_y + i, live, size_of(columns));
    store_halves(out_module + i, live, (vi32)number);
    store_vu32(out_charge + i, live, gather_vu32(totals, root));
  }
}
