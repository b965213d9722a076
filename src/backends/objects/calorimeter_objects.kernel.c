// Clusters and towers. A group takes an event.
#include "backends/objects/grid.h"
#include "device/dialect/group.h"
#include "device/dialect/math.h"

#define PI 3.14159265f
#define LOG_WEIGHT 4.7f  // crystals with less than e^-4.7 of a cluster do not move it

// No crystal within four steps has more, or as much and an earlier place. So clusters share none.
FUNCTION bool is_highest(const GLOBAL u32 *steps, u32 seed) {
  for (i32 row = -4; row <= 4; row++) {
    for (i32 column = -4; column <= 4; column++) {
      u32 other = grid_neighbour(seed, row, column);
      if (other == GRID_CRYSTALS) continue;
      if (steps[other] > steps[seed] || (steps[other] == steps[seed] && other < seed)) return false;
    }
  }
  return true;
}

FUNCTION f32 wrap_angle(f32 angle) {
  return angle > PI ? angle - 2 * PI : angle < -PI ? angle + 2 * PI : angle;
}

FUNCTION f32 energy_near(const GLOBAL u32 *steps, u32 seed, i32 reach) {
  f32 sum = 0;
  for (i32 row = -reach; row <= reach; row++) {
    for (i32 column = -reach; column <= reach; column++) {
      u32 crystal = grid_neighbour(seed, row, column);
      if (crystal < GRID_CRYSTALS) sum += (f32)steps[crystal];
    }
  }
  return sum / GRID_STEPS_PER_GEV;
}

// `fields` is the cluster's first; the others follow MOST_CLUSTERS apart.
FUNCTION void measure_cluster(const GLOBAL grid_crystal *crystals, const GLOBAL u32 *steps,
                              u32 seed, GLOBAL f32 *fields) {
  f32 energy = energy_near(steps, seed, 2), weights = 0, eta = 0, phi = 0, eta_squared = 0;
  for (i32 row = -2; row <= 2; row++) {
    for (i32 column = -2; column <= 2; column++) {
      u32 crystal = grid_neighbour(seed, row, column);
      if (crystal == GRID_CRYSTALS || !steps[crystal]) continue;
      f32 weight =
          max_f32(LOG_WEIGHT + log_f32((f32)steps[crystal] / GRID_STEPS_PER_GEV / energy), 0);
      f32 shift = crystals[crystal].eta - crystals[seed].eta;
      weights += weight;
      eta += weight * shift;
      eta_squared += weight * shift * shift;
      phi += weight * wrap_angle(crystals[crystal].phi - crystals[seed].phi);
    }
  }
  eta /= weights;
  fields[CLUSTER_SIEIE * MOST_CLUSTERS] = sqrt_f32(max_f32(eta_squared / weights - eta * eta, 0));
  eta += crystals[seed].eta;
  fields[CLUSTER_ENERGY * MOST_CLUSTERS] = energy;
  fields[CLUSTER_ET * MOST_CLUSTERS] = energy / cosh_f32(eta);
  fields[CLUSTER_ETA * MOST_CLUSTERS] = eta;
  fields[CLUSTER_PHI * MOST_CLUSTERS] = wrap_angle(crystals[seed].phi + phi / weights);
  fields[CLUSTER_R9 * MOST_CLUSTERS] = energy_near(steps, seed, 1) / energy;
  fields[CLUSTER_PEAK * MOST_CLUSTERS] = energy_near(steps, seed, 0) / energy;
}

// `all_steps` and `counts` start as 0. Seeds are found in any order, and then ranked by ET.
GROUP_KERNEL(find_clusters, IN(grid_geometry, geometry), VALUE(cluster_cuts, cuts),
             IN(u32, offsets), IN(u32, ids), IN(f32, energies), IN(u32, flags), OUT(u32, all_steps),
             OUT(u32, all_seeds), OUT(f32, all_found), OUT(f32, all_ranked), OUT(u32, counts)) {
  GLOBAL u32 *steps = all_steps + (u64)item * GRID_CRYSTALS,
             *seeds = all_seeds + (u64)item * MOST_CLUSTERS;
  GLOBAL f32 *found = all_found + (u64)item * CLUSTER_FIELDS * MOST_CLUSTERS;
  GLOBAL f32 *ranked = all_ranked + (u64)item * CLUSTER_FIELDS * MOST_CLUSTERS;
  for (u32 hit = offsets[item] + member; hit < offsets[item + 1]; hit += members) {
    f32 energy = energies[hit];
    u32 crystal = grid_place_hit(geometry, cuts.hits, ids[hit], energy, flags[hit]);
    if (crystal < GRID_CRYSTALS) group_add_u32(steps + crystal, grid_steps(energy));
  }
  GROUP_BARRIER();
  u32 least = max_u32(grid_steps(cuts.seed_et), 2) - 1;
  EACH_SHARE(crystal, GRID_CRYSTALS) {
    if (steps[crystal] < least) continue;
    f32 et = (f32)steps[crystal] / GRID_STEPS_PER_GEV * geometry->crystals[crystal].sine;
    if (et >= cuts.seed_et && is_highest(steps, crystal))
      seeds[group_add_u32(counts + item, 1)] = crystal;
  }
  GROUP_BARRIER();
  u32 count = counts[item];
  EACH_SHARE(i, count) measure_cluster(geometry->crystals, steps, seeds[i], found + i);
  GROUP_BARRIER();
  const GLOBAL f32 *ets = found + CLUSTER_ET * MOST_CLUSTERS;
  EACH_SHARE(i, count) {
    u32 rank = 0;
    for (u32 k = 0; k < count; k++)
      rank += ets[k] > ets[i] || (ets[k] == ets[i] && seeds[k] < seeds[i]);
    for (u32 field = 0; field < CLUSTER_FIELDS; field++)
      ranked[field * MOST_CLUSTERS + rank] = found[field * MOST_CLUSTERS + i];
  }
}

FUNCTION bool is_lit(const GLOBAL u32 *steps, u32 tower, f32 least_et) {
  f32 et = ((f32)steps[tower] + (f32)steps[GRID_TOWERS + tower]) / GRID_STEPS_PER_GEV;
  return et > 0 && et >= least_et;
}

// `all_steps` starts as 0, and has the ECAL's ET for each tower, then HCAL's.
GROUP_KERNEL(sum_towers, IN(grid_geometry, geometry), VALUE(tower_cuts, cuts),
             IN(u32, ecal_offsets), IN(u32, ecal_ids), IN(f32, ecal_energies), IN(u32, ecal_flags),
             IN(u32, hcal_offsets), IN(u32, hcal_ids), IN(f32, hcal_energies), OUT(u32, all_steps),
             OUT(f32, all_fields), OUT(u32, counts), SHARED(u32, sums)) {
  GLOBAL u32 *steps = all_steps + (u64)item * 2 * GRID_TOWERS;
  GLOBAL f32 *fields = all_fields + (u64)item * TOWER_FIELDS * GRID_TOWERS;
  for (u32 hit = ecal_offsets[item] + member; hit < ecal_offsets[item + 1]; hit += members) {
    f32 energy = ecal_energies[hit];
    u32 crystal = grid_place_hit(geometry, cuts.ecal, ecal_ids[hit], energy, ecal_flags[hit]);
    if (crystal == GRID_CRYSTALS || geometry->crystals[crystal].tower == GRID_TOWERS) continue;
    group_add_u32(steps + geometry->crystals[crystal].tower,
                  grid_steps(energy * geometry->crystals[crystal].sine));
  }
  for (u32 hit = hcal_offsets[item] + member; hit < hcal_offsets[item + 1]; hit += members) {
    f32 energy = hcal_energies[hit];
    if (!(energy > cuts.hcal_threshold && energy < INFINITY_F32)) continue;
    u32 id = hcal_ids[hit], tower = grid_tower_of(id);
    if (tower == GRID_TOWERS || !(geometry->towers[tower].channels & grid_channel_bit(id)))
      continue;
    group_add_u32(steps + GRID_TOWERS + tower, grid_steps(energy * geometry->towers[tower].sine));
  }
  GROUP_BARRIER();
  group_run run = group_run_of(0, GRID_TOWERS, member, members);
  u32 lit = 0, total;
  for (u32 tower = run.first; tower < run.end; tower++) lit += is_lit(steps, tower, cuts.least_et);
  u32 place = group_offset(lit, sums, member, members, &total);
  for (u32 tower = run.first; tower < run.end; tower++) {
    if (!is_lit(steps, tower, cuts.least_et)) continue;
    f32 em = (f32)steps[tower] / GRID_STEPS_PER_GEV,
        hadronic = (f32)steps[GRID_TOWERS + tower] / GRID_STEPS_PER_GEV;
    fields[TOWER_ET * GRID_TOWERS + place] = em + hadronic;
    fields[TOWER_ETA * GRID_TOWERS + place] = geometry->towers[tower].eta;
    fields[TOWER_PHI * GRID_TOWERS + place] = geometry->towers[tower].phi;
    fields[TOWER_EM_ET * GRID_TOWERS + place] = em;
    fields[TOWER_HAD_ET * GRID_TOWERS + place++] = hadronic;
  }
  if (!member) counts[item] = total;
}

// Joins one field of the events' blocks.
GROUP_KERNEL(join_objects, IN(f32, blocks), VALUE(u32, block_size), IN(u32, offsets),
             OUT(f32, joined)) {
  EACH_SHARE(i, offsets[item + 1] - offsets[item])
    joined[offsets[item] + i] = blocks[(u64)item * block_size + i];
}
