// Lays a forest out for the tile kernels, as shapes.h describes, in host memory.
#pragma once

#include "backends/forest/forest.h"
#include "backends/forest/gpu/shapes.h"
#include "base/status.h"

enum {
  CONCH_TILE_MOST_COLUMNS = 896,     // which leaves a tile of 32 rows room for its teams' leaves
  CONCH_TILE_MOST_VECTOR_SIZE = 16,  // a tree of vector leaves is walked once for each output
};

typedef enum conch_tile_array {
  CONCH_TILE_SEARCHES,
  CONCH_TILE_FLOAT_HEAPS,
  CONCH_TILE_DOUBLE_HEAPS,
  CONCH_TILE_BUNDLES,
  CONCH_TILE_NODES,
  CONCH_TILE_VALUES,
  CONCH_TILE_ARRAY_COUNT,
} conch_tile_array;

typedef struct conch_tiles {
  void *arrays[CONCH_TILE_ARRAY_COUNT];
  size_t sizes[CONCH_TILE_ARRAY_COUNT];  // in bytes
} conch_tiles;

// Sets the part of `shape` that is for tiles. Its `columns` stay 0, and there are no arrays, if the
// forest does not suit them. Clear `tiles` even after a failure.
conch_status conch_tiles_build(conch_tiles *tiles, const conch_forest *forest,
                               conch_forest_shape *shape);
void conch_tiles_clear(conch_tiles *tiles);
