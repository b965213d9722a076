// Every kernel, for the level whose vector header came first. KERNELS(level) fills the level's
// table.
#pragma once

#include "backends/forest/fast/kernels/byte_lanes.h"
#include "backends/forest/fast/kernels/walk.h"

#define MASK uint64_t
#define NAMED(name) name##_of_words
#include "backends/forest/fast/kernels/bit_lanes.h"

#define MASK word_vector
#define NAMED(name) name##_of_vectors
#include "backends/forest/fast/kernels/bit_lanes.h"

#define KERNELS(cpu_level)                                                                \
  {                                                                                       \
    .by_id = {{run_walk, walk_scratch_size, CONCH_WALK_ROWS},                             \
              {run_byte_lanes, byte_lanes_scratch_size, CONCH_BYTE_LANES_ROWS},           \
              {run_bit_lanes_of_words, bit_lanes_scratch_size_of_words, CONCH_WORD_ROWS}, \
              {run_bit_lanes_of_vectors, bit_lanes_scratch_size_of_vectors,               \
               8 * (size_t)VECTOR_SIZE}},                                                 \
    .level = (cpu_level), .vector_size = VECTOR_SIZE, .most_plane_bits = MOST_PLANE_BITS, \
  }
