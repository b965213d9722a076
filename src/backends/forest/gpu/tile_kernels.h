// The tile kernels for sums of the type SUM. An item is a tile.

#define TILE_PARAMETERS                                                                        \
  VALUE(conch_forest_shape, forest), VALUE(conch_launch_shape, launch),                        \
      IN(conch_tile_search, searches), IN(u8, heaps), IN(conch_tile_bundle, bundles),          \
      IN(u32, nodes), IN(SUM, values), IN(f64, base_margins), IN(u8, rows), OUT(SUM, margins), \
      SHARED(u8, columns)

// For batches that fill the device: a member takes one row through all the trees.
GROUP_KERNEL(CONCH_PASTE(forest_tiles_, SUM), TILE_PARAMETERS) {
  rank_tile(item, member, members, searches, heaps, rows, forest, launch, columns);
  GROUP_BARRIER();
  u32 first_row = item * launch.tile_rows;
  EACH_SHARE(row, min_u32(launch.tile_rows, launch.rows - first_row)) {
    tile_walker walker = walker_for(row, nodes, columns, forest, launch);
    const GLOBAL conch_tile_bundle *next = bundles;
    for (u32 k = 0; k < forest.outputs; k++) {
      SUM sum = (SUM)base_margins[k];
      for (u32 count = next->after + 1; count; count--) {
        u32 found[CONCH_BUNDLE_TREES];
        walk_bundle(walker, *next++, found);
        UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) sum +=
            values[k * forest.value_step + found[j]];
      }
      margins[(u64)(first_row + row) * forest.outputs + k] = sum;
    }
  }
}

// For fewer rows. In each round every team takes the tile through another bundle. Then the first
// team of each output adds that output's `leaves`, in the trees' order.
GROUP_KERNEL(CONCH_PASTE(forest_teams_, SUM), TILE_PARAMETERS, SHARED(SUM, leaves)) {
  rank_tile(item, member, members, searches, heaps, rows, forest, launch, columns);
  u32 tile_rows = launch.tile_rows, first_row = item * tile_rows;
  for (u32 first = 0; first < forest.bundles; first += launch.teams) {
    u32 teams = min_u32(launch.teams, forest.bundles - first);
    GROUP_BARRIER();
    EACH_SHARE(i, teams * tile_rows) {
      u32 team = i >> launch.tile_bits, row = i & (tile_rows - 1), found[CONCH_BUNDLE_TREES];
      conch_tile_bundle bundle = bundles[first + team];
      walk_bundle(walker_for(row, nodes, columns, forest, launch), bundle, found);
      UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) {
        leaves[(team * CONCH_BUNDLE_TREES + j) * tile_rows + row] =
            values[bundle.output * forest.value_step + found[j]];
      }
    }
    GROUP_BARRIER();
    EACH_SHARE(i, teams * tile_rows) {
      u32 team = i >> launch.tile_bits, row = i & (tile_rows - 1);
      conch_tile_bundle bundle = bundles[first + team];
      if ((team && bundle.before) || first_row + row >= launch.rows) continue;
      GLOBAL SUM *margin = margins + (u64)(first_row + row) * forest.outputs + bundle.output;
      SUM sum = bundle.before ? *margin : (SUM)base_margins[bundle.output];
      for (u32 end = min_u32(team + bundle.after + 1, teams); team < end; team++) {
        UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) sum +=
            leaves[(team * CONCH_BUNDLE_TREES + j) * tile_rows + row];
      }
      *margin = sum;
    }
  }
}

#undef SUM
#undef TILE_PARAMETERS
