// The fit of a tuple's first three or four hits, in double precision, with a tuple in each lane.
//
// A circle through three hits gives the frame. Two broken lines, which allow for scattering at each
// inner hit, then correct it: one across the track in the plane of path and z, one in x and y.
#define LANES_OF_DOUBLES
#include "backends/pixel/tracking/broken_line.h"
#include "backends/pixel/tracking/records.h"
#include "device/dialect/kernel.h"
#include "device/dialect/math.h"
#include "device/dialect/rows.h"

typedef struct xy {
  vf64 x, y;
} xy;

// clang-format off
FUNCTION xy xy_of(vf64 x, vf64 y) { xy made = {x, y}; return made; }
FUNCTION xy plus(xy a, xy b) { return xy_of(a.x + b.x, a.y + b.y); }
FUNCTION xy minus(xy a, xy b) { return xy_of(a.x - b.x, a.y - b.y); }
FUNCTION xy times(xy a, vf64 factor) { return xy_of(a.x * factor, a.y * factor); }
FUNCTION vf64 dot_of(xy a, xy b) { return a.x * b.x + a.y * b.y; }
FUNCTION vf64 cross_of(xy a, xy b) { return a.x * b.y - a.y * b.x; }
// clang-format on

typedef struct measured_hit {
  xy place;
  vf64 z;
  vf64 variance[2], axis_z[2];  // along its module's two axes
  xy axis[2];
} measured_hit;

// The variance of a hit's position along a direction.
FUNCTION vf64 variance_along(const measured_hit *hit, xy across, vf64 along_z) {
  vf64 first = dot_of(hit->axis[0], across) + hit->axis_z[0] * along_z;
  vf64 second = dot_of(hit->axis[1], across) + hit->axis_z[1] * along_z;
  return hit->variance[0] * first * first + hit->variance[1] * second * second;
}

// The hits as the starting helix sees them.
typedef struct frame {
  vf64 radius, charge, slope, cosine;  // the slope is dz over the transverse path
  xy outward[MOST_FITTED_HITS];        // from the circle's centre
  vf64 beyond[MOST_FITTED_HITS];       // how far outside the circle
  vf64 path[MOST_FITTED_HITS];         // transverse, from where the circle is nearest to the beam
  vf64 length[MOST_FITTED_HITS];       // along the helix
  vf64 scattering[MOST_FITTED_HITS];   // the variance of the angle on the way to the next hit
} frame;

// Highland's formula, with 6% of a radiation length in 16 cm. CMS scales it by 0.7, and takes no
// track for stiffer than 20 GeV.
FUNCTION vf64 scattering_over(vf64 length, const frame *seen) {
  vf64 thickness = abs_vf64(length) * (0.06 / 16), growth = 1.0 + 0.038 * log_vf64(thickness);
  vf64 pt = min_vf64(splat_vf64(20), CONCH_PIXEL_FIELD * seen->radius);
  return (0.7 * 0.0136 * 0.0136) * thickness * growth * growth *
         (seen->cosine * seen->cosine / (pt * pt));
}

FUNCTION void find_frame(u32 count, const measured_hit *hits, frame *out) {
  u32 last = count - 1;
  xy middle = hits[count / 2].place;
  xy a = minus(hits[0].place, middle), b = minus(hits[last].place, middle);
  xy normal =
      xy_of(dot_of(a, a) * b.y - dot_of(b, b) * a.y, dot_of(b, b) * a.x - dot_of(a, a) * b.x);
  xy to_centre = times(normal, 0.5 / cross_of(a, b)), centre = plus(middle, to_centre);
  out->radius = sqrt_vf64(dot_of(to_centre, to_centre));
  vf64 turn =
      cross_of(minus(hits[1].place, hits[0].place), minus(hits[last].place, hits[last - 1].place));
  out->charge = select_vf64(turn > 0.0, splat_vf64(-1), splat_vf64(1));
  EACH_BELOW(i, count) {
    xy spoke = minus(hits[i].place, centre);
    vf64 distance = sqrt_vf64(dot_of(spoke, spoke));
    out->outward[i] = times(spoke, 1.0 / distance);
    out->beyond[i] = distance - out->radius;
    out->path[i] =
        out->charge * out->radius * atan2_vf64(cross_of(centre, spoke), -dot_of(centre, spoke));
  }
  out->slope = (hits[last].z - hits[0].z) / (out->path[last] - out->path[0]);
  out->cosine = 1.0 / sqrt_vf64(1.0 + out->slope * out->slope);
  EACH_BELOW(i, count) out->length[i] = out->cosine * (out->path[i] + out->slope * hits[i].z);
  EACH_BELOW(i, last)
    out->scattering[i] = scattering_over(out->length[i + 1] - out->length[i], out);
}

typedef struct line_fit {
  vf64 cot_theta, zip, chi2, covariance[3];
} line_fit;

FUNCTION void fit_line(u32 count, const measured_hit *hits, const frame *seen, line_fit *out) {
  vf64 m = seen->slope, c = seen->cosine;
  broken_line line;
  EACH_BELOW(i, count) {
    xy across = times(xy_of(-seen->outward[i].y, seen->outward[i].x), c * m);
    line.path[i] = seen->length[i];
    line.measured[i] = c * (hits[i].z - m * seen->path[i]);
    line.weight[i] = 1.0 / variance_along(&hits[i], across, c);
    if (i && i < count - 1) line.kink_variance[i] = seen->scattering[i] + seen->scattering[i - 1];
  }
  line_solution solved;
  fit_broken_line(count, false, &line, &solved);

  // The first segment, as its offset u and its angle a to the frame, is carried to the beam.
  vf64 per_length = 1.0 / (line.path[1] - line.path[0]);
  vf64 u = solved.u[0], a = (solved.u[1] - u) * per_length;
  vf64 uu = covariance_of(&solved, count, 0, 0), shared = covariance_of(&solved, count, 0, 1);
  vf64 au = (shared - uu) * per_length;
  vf64 aa = (uu - 2.0 * shared + covariance_of(&solved, count, 1, 1)) * per_length * per_length +
            seen->scattering[0];
  vf64 gain = 1.0 / (1.0 - a * m), zip_by_u = gain / c;
  vf64 cot_by_a = zip_by_u * zip_by_u, zip_by_a = (m * u - line.path[0]) * gain * zip_by_u;
  out->cot_theta = (m + a) * gain;
  out->zip = (u - a * line.path[0]) * zip_by_u;
  out->chi2 = solved.chi2;
  out->covariance[0] = cot_by_a * cot_by_a * aa;
  out->covariance[1] = cot_by_a * (zip_by_a * aa + zip_by_u * au);
  out->covariance[2] = zip_by_a * (zip_by_a * aa + 2.0 * zip_by_u * au) + zip_by_u * zip_by_u * uu;
}

// A circle in Karimaki's form: its direction and distance where it is nearest to some point, and
// its curvature.
typedef struct circle {
  xy direction;
  vf64 distance, curvature;
} circle;

// A small change of a circle's azimuth, distance and curvature.
typedef struct circle_change {
  vf64 of[3];
} circle_change;

// A circle as seen from `-offset`, with the terms that the derivatives share.
typedef struct shift {
  circle from, to;
  xy offset;
  vf64 along, aside, area, stretch, root;
} shift;

FUNCTION shift shift_circle(circle from, xy offset) {
  shift made;
  vf64 k = from.curvature;
  made.from = from;
  made.offset = offset;
  made.along = dot_of(offset, from.direction);
  made.aside = cross_of(offset, from.direction) + from.distance;
  made.area = 2.0 * made.aside + k * (made.aside * made.aside + made.along * made.along);
  made.stretch = 1.0 + k * from.distance;
  made.root = sqrt_vf64(1.0 + k * made.area);
  xy turned = plus(times(from.direction, made.stretch), xy_of(-k * offset.y, k * offset.x));
  made.to.direction = times(turned, 1.0 / made.root);
  made.to.distance = made.area / (1.0 + made.root);
  made.to.curvature = k;
  return made;
}

// What becomes of a change of the circle, when the offset changes too.
FUNCTION circle_change shift_change(const shift *made, circle_change change, xy moved) {
  xy direction = made->from.direction, offset = made->offset;
  vf64 k = made->from.curvature, d = made->from.distance;
  vf64 d_phi = change.of[0], d_distance = change.of[1], d_k = change.of[2];
  vf64 d_along = dot_of(moved, direction) - (made->aside - d) * d_phi;
  vf64 d_aside = cross_of(moved, direction) + made->along * d_phi + d_distance;
  vf64 d_area = 2.0 * (d_aside + k * (made->aside * d_aside + made->along * d_along)) +
                d_k * (made->aside * made->aside + made->along * made->along);
  xy sideways =
      plus(plus(times(direction, made->stretch * d_phi), times(moved, k)), times(offset, d_k));
  xy d_turned = plus(times(direction, k * d_distance + d * d_k), xy_of(-sideways.y, sideways.x));
  vf64 d_root = (k * d_area + made->area * d_k) / (2.0 * made->root);
  change.of[0] = cross_of(made->to.direction, d_turned) / made->root;
  change.of[1] = (d_area - made->to.distance * d_root) / (1.0 + made->root);
  return change;
}

// The circle through the two first corrected hits is found at their midpoint, then moved to the
// first hit, where it has scattered once more, and from there to the beam.
typedef struct circle_fit {
  line_solution solved;
  xy chord;
  vf64 to_centre;  // from the chord's midpoint
  shift to_hit, to_beam;
} circle_fit;

FUNCTION void fit_circle(u32 count, const measured_hit *hits, const frame *seen, circle_fit *out) {
  vf64 flattened = 1.0 + seen->slope * seen->slope;
  broken_line line;
  EACH_BELOW(i, count) {
    line.path[i] = seen->path[i];
    line.measured[i] = seen->beyond[i];
    line.weight[i] = 1.0 / variance_along(&hits[i], seen->outward[i], splat_vf64(0));
    if (i && i < count - 1)
      line.kink_variance[i] = (seen->scattering[i] + seen->scattering[i - 1]) * flattened;
  }
  fit_broken_line(count, true, &line, &out->solved);

  xy corrected[2];
  EACH_BELOW(i, 2) {
    corrected[i] = plus(hits[i].place, times(seen->outward[i], out->solved.u[i] - seen->beyond[i]));
  }
  out->chord = minus(corrected[1], corrected[0]);
  vf64 chord2 = dot_of(out->chord, out->chord);
  out->to_centre = sqrt_vf64(seen->radius * seen->radius - 0.25 * chord2);
  circle at_midpoint = {times(out->chord, 1.0 / sqrt_vf64(chord2)),
                        -seen->charge * (seen->radius - out->to_centre),
                        seen->charge * (1.0 / seen->radius + out->solved.u[count])};
  out->to_hit = shift_circle(at_midpoint, times(out->chord, splat_vf64(0.5)));
  out->to_beam = shift_circle(out->to_hit.to, corrected[0]);
}

// The change at the beam when the two first offsets and the curvature change.
FUNCTION circle_change change_at_beam(const frame *seen, const circle_fit *fit, vf64 d_first,
                                      vf64 d_second, vf64 d_curvature) {
  xy first_moved = times(seen->outward[0], d_first);
  xy d_chord = minus(times(seen->outward[1], d_second), first_moved);
  circle_change change = {{cross_of(fit->chord, d_chord) / dot_of(fit->chord, fit->chord),
                           -seen->charge * dot_of(fit->chord, d_chord) / (4.0 * fit->to_centre),
                           seen->charge * d_curvature}};
  change = shift_change(&fit->to_hit, change, times(d_chord, splat_vf64(0.5)));
  return shift_change(&fit->to_beam, change, first_moved);
}

// Adds an independent source of error to the upper triangle of a 3 by 3 covariance.
FUNCTION void add_error(circle_change change, vf64 variance, vf64 *covariance) {
  change.of[2] *= 1 / CONCH_PIXEL_FIELD;
  EACH_BELOW(i, 3) {
    UNROLL for (u32 j = i; j < 3; j++) *covariance++ += variance * change.of[i] * change.of[j];
  }
}

FUNCTION void add_circle_errors(u32 count, const frame *seen, const circle_fit *fit,
                                vf64 *covariance) {
  vf64 zero = splat_vf64(0), one = splat_vf64(1);
  EACH_BELOW(k, count + 1) {
    const vf64 *mode = fit->solved.mode[k];
    add_error(change_at_beam(seen, fit, mode[0], k ? mode[1] : zero, k == count ? one : zero),
              fit->solved.spread[k], covariance);
  }
  circle_change kick = {{one, zero, zero}};
  add_error(shift_change(&fit->to_beam, kick, xy_of(zero, zero)),
            (1.0 + seen->slope * seen->slope) * seen->scattering[0], covariance);
}

typedef struct fit_inputs {
  const GLOBAL i32 *hit_rows;
  const GLOBAL f32 *x, *y, *z, *var_x, *var_y;
  const GLOBAL u16 *module_of_hit;
  const GLOBAL conch_pixel_module *modules;
} fit_inputs;

// Hit number `place` of each lane's tuple.
FUNCTION void gather_hit(const fit_inputs *in, vu32 tuples, u32 place, measured_hit *out) {
  vu32 hit = splat_vu32(0);
  EACH_BELOW(lane, LANES) {
    LANE(hit, lane) = (u32)in->hit_rows[(u64)LANE(tuples, lane) * CONCH_MOST_TRACK_HITS + place];
  }
  out->place =
      xy_of(CONVERT(vf64, gather_vf32(in->x, hit)), CONVERT(vf64, gather_vf32(in->y, hit)));
  out->z = CONVERT(vf64, gather_vf32(in->z, hit));
  out->variance[0] = CONVERT(vf64, gather_vf32(in->var_x, hit));
  out->variance[1] = CONVERT(vf64, gather_vf32(in->var_y, hit));
  vf32 axes[6];
  vu32 rows = gather_u16(in->module_of_hit, hit) * (u32)(sizeof(conch_pixel_module) / sizeof(f32));
  gather_rows_vf32(in->modules->axes[0], rows, 6, axes);
  EACH_BELOW(axis, 2) {
    out->axis[axis] = xy_of(CONVERT(vf64, axes[3 * axis]), CONVERT(vf64, axes[3 * axis + 1]));
    out->axis_z[axis] = CONVERT(vf64, axes[3 * axis + 2]);
  }
}

typedef struct fit_result {
  vf64 helix[5], chi2, circle_covariance[6], line_covariance[3];
} fit_result;

FUNCTION void fit_hits(u32 count, const fit_inputs *in, vu32 tuples, bool with_covariance,
                       fit_result *out) {
  measured_hit hits[MOST_FITTED_HITS];
  EACH_BELOW(i, count) gather_hit(in, tuples, i, &hits[i]);
  frame seen;
  line_fit line;
  circle_fit bend;
  find_frame(count, hits, &seen);
  fit_line(count, hits, &seen, &line);
  fit_circle(count, hits, &seen, &bend);

  circle at_beam = bend.to_beam.to;
  out->helix[0] = atan2_vf64(at_beam.direction.y, at_beam.direction.x);
  out->helix[1] = at_beam.distance;
  out->helix[2] = at_beam.curvature * (1 / CONCH_PIXEL_FIELD);
  out->helix[3] = line.cot_theta;
  out->helix[4] = line.zip;
  out->chi2 = (line.chi2 + bend.solved.chi2) * (1.0 / (2 * count - 5));
  EACH_BELOW(i, 3) out->line_covariance[i] = line.covariance[i];
  EACH_BELOW(i, 6) out->circle_covariance[i] = splat_vf64(0);
  if (with_covariance) add_circle_errors(count, &seen, &bend, out->circle_covariance);
}

FUNCTION f32 output_of(vf64 value, u32 lane) {
  return canonical_f32((f32)LANE(value, lane));
}

// The circle's errors are independent of the line's.
FUNCTION void store_covariance(const fit_result *result, u32 lane, GLOBAL f32 *to) {
  const vf64 *of_circle = result->circle_covariance, *of_line = result->line_covariance;
  EACH_BELOW(i, 5) {
    UNROLL for (u32 j = i; j < 5; j++) {
      *to++ = j < 3 ? output_of(*of_circle++, lane) : i < 3 ? 0.0f : output_of(*of_line++, lane);
    }
  }
}

KERNEL(fit_tuples, IN(u32, list), IN(u32, list_count), VALUE(u32, triplets),
       VALUE(u32, with_covariance), IN(i32, hit_rows), IN(f32, x), IN(f32, y), IN(f32, z),
       IN(f32, var_x), IN(f32, var_y), IN(u16, module_of_hit), IN(conch_pixel_module, modules),
       OUT(f32, helices), OUT(f32, chi2), OUT(f32, zip_variances), OUT(f32, covariances)) {
  fit_inputs in = {hit_rows, x, y, z, var_x, var_y, module_of_hit, modules};
  end_item = min_u32(end_item, *list_count);
  EACH_VECTOR(i, live) {
    vu32 tuples = load_vu32(list + i, live);
    fit_result result;
    if (triplets) {
      fit_hits(3, &in, tuples, with_covariance, &result);
    } else {
      fit_hits(4, &in, tuples, with_covariance, &result);
    }
    for (u32 lane = 0; lane < live; lane++) {
      u64 tuple = list[i + lane];
      EACH_BELOW(p, 5) helices[5 * tuple + p] = output_of(result.helix[p], lane);
      chi2[tuple] = output_of(result.chi2, lane);
      zip_variances[tuple] = output_of(result.line_covariance[2], lane);
      if (with_covariance) store_covariance(&result, lane, covariances + CONCH_COVARIANCES * tuple);
    }
  }
}
