// The tile kernels for sums of the type SUM. An item is a tile, and the bundles of output k are
// those from starts[k] up to starts[k + 1].

#define TILE_PARAMETERS                                                                       \
  VALUE(conch_forest_shape, forest), VALUE(conch_launch_shape, launch),                       \
      IN(conch_tile_search, searches), IN(u8, heaps), IN(u32, starts),                        \
      IN(conch_tile_bundle, bundles), IN(u32, nodes), IN(SUM, values), IN(f64, base_margins), \
      IN(u8, rows), OUT(SUM, margins), SHARED(u8, columns)

// For batches that fill the device: a member takes one row through all the trees.
GROUP_KERNEL(CONCH_PASTE(forest_tiles_, SUM), TILE_PARAMETERS) {
  rank_tile(item, member, members, searches, heaps, rows, forest, launch, columns);
  GROUP_BARRIER();
  u32 first_row = item << launch.tile_bits;
  EACH_SHARE(row, min_u32(1u << launch.tile_bits, launch.rows - first_row)) {
    tile_walker walker = walker_for(row, columns, forest, launch);
    for (u32 k = 0; k < forest.outputs; k++) {
      SUM sum = (SUM)base_margins[k];
      for (u32 b = starts[k], end = starts[k + 1]; b < end; b++) {
        u32 found[CONCH_BUNDLE_TREES];
        walk_bundle(walker, forest.first_categorical < forest.columns, nodes, bundles[b], found);
        UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) sum += values[found[j]];
      }
      margins[(u64)(first_row + row) * forest.outputs + k] = sum;
    }
  }
}

// For fewer rows: each team takes the tile through another bundle, and then the leaves are added in
// the trees' order. `sums` has a value for each row, and after those the leaves of each team.
GROUP_KERNEL(CONCH_PASTE(forest_teams_, SUM), TILE_PARAMETERS, SHARED(SUM, sums)) {
  rank_tile(item, member, members, searches, heaps, rows, forest, launch, columns);
  u32 tile_rows = 1u << launch.tile_bits, first_row = item << launch.tile_bits;
  LOCAL SUM *leaves = sums + tile_rows;
  for (u32 k = 0; k < forest.outputs; k++) {
    EACH_SHARE(row, tile_rows) sums[row] = (SUM)base_margins[k];
    for (u32 b = starts[k], end = starts[k + 1]; b < end; b += launch.teams) {
      u32 teams = min_u32(launch.teams, end - b);
      GROUP_BARRIER();
      EACH_SHARE(i, teams << launch.tile_bits) {
        u32 team = i >> launch.tile_bits, row = i & (tile_rows - 1), found[CONCH_BUNDLE_TREES];
        walk_bundle(walker_for(row, columns, forest, launch),
                    forest.first_categorical < forest.columns, nodes, bundles[b + team], found);
        UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++)
            leaves[(team * CONCH_BUNDLE_TREES + j) * tile_rows + row] = values[found[j]];
      }
      GROUP_BARRIER();
      EACH_SHARE(row, tile_rows) {
        SUM sum = sums[row];
        for (u32 i = 0; i < teams * CONCH_BUNDLE_TREES; i++) sum += leaves[i * tile_rows + row];
        sums[row] = sum;
      }
    }
    EACH_SHARE(row, min_u32(tile_rows, launch.rows - first_row))
      margins[(u64)(first_row + row) * forest.outputs + k] = sums[row];
  }
}

#undef SUM
#undef TILE_PARAMETERS
