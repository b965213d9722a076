#include "device/primitives.h"

CONCH_PROGRAM(primitives);

// The CPU takes long tiles, and so mostly makes one pass. A device's threads take a few elements
// each.
enum { CPU_TILE = 1 << 20, DEVICE_TILE = 2048, MEMBERS = 256 };
// A device has a counter for each digit and member in its shared memory.
enum { CPU_DIGIT_BITS = 11, DEVICE_DIGIT_BITS = 6, SORT_MEMBERS = 64, SORT_TILE = 1024 };

conch_status conch_primitives_prepare(const conch_device *device) {
  return conch_device_prepare(device, &conch_program_primitives);
}

static bool on_cpu(const conch_device_queue *queue) {
  return conch_device_queue_device(queue)->kind == CONCH_DEVICE_CPU;
}

typedef struct tiling {
  uint32_t count, tile;
  conch_grid grid;
} tiling;

static tiling cut(conch_device_queue *queue, size_t count, uint32_t device_tile, uint32_t members) {
  if (count > INT32_MAX) {
    conch_device_queue_fail(queue, conch_fail(CONCH_RESOURCE_EXHAUSTED,
                                              "a list of %zu is over the limit of 2^31", count));
    count = 0;
  }
  uint32_t tile = on_cpu(queue) ? CPU_TILE : device_tile;
  return (tiling){(uint32_t)count, tile, conch_groups((count + tile - 1) / tile, 1, members)};
}

static conch_device_span take_words(conch_device_queue *queue, size_t count) {
  return conch_device_queue_scratch(queue, count * sizeof(uint32_t));
}

conch_device_span conch_enqueue_offsets(conch_device_queue *queue, conch_device_span sizes,
                                        size_t count) {
  tiling tiles = cut(queue, count, DEVICE_TILE, MEMBERS);
  conch_shared_size sums = conch_shared(MEMBERS * sizeof(uint32_t));
  conch_device_span offsets = take_words(queue, count + 1), starts = {0};
  if (!count) conch_enqueue_fill(queue, offsets, 0);
  if (tiles.grid.items > 1) {
    conch_device_span totals = take_words(queue, tiles.grid.items);
    CONCH_LAUNCH(queue, sum_size_tiles, tiles.grid, sizes, tiles.count, tiles.tile, totals, sums);
    starts = conch_enqueue_offsets(queue, totals, tiles.grid.items);
  }
  CONCH_LAUNCH(queue, write_offsets, tiles.grid, sizes, tiles.count, tiles.tile, starts, offsets,
               sums);
  return offsets;
}

void conch_enqueue_compact(conch_device_queue *queue, conch_device_span flags, size_t count,
                           conch_device_span indices, conch_device_span kept) {
  tiling tiles = cut(queue, count, DEVICE_TILE, MEMBERS);
  conch_shared_size sums = conch_shared(MEMBERS * sizeof(uint32_t));
  conch_device_span starts = {0};
  if (!count) conch_enqueue_fill(queue, conch_device_span_part(kept, 0, sizeof(uint32_t)), 0);
  if (tiles.grid.items > 1) {
    conch_device_span totals = take_words(queue, tiles.grid.items);
    CONCH_LAUNCH(queue, count_flag_tiles, tiles.grid, flags, tiles.count, tiles.tile, totals, sums);
    starts = conch_enqueue_offsets(queue, totals, tiles.grid.items);
  }
  CONCH_LAUNCH(queue, write_kept, tiles.grid, flags, tiles.count, tiles.tile, starts, indices, kept,
               sums);
}

void conch_enqueue_sort(conch_device_queue *queue, conch_device_span keys, conch_device_span values,
                        size_t count, unsigned key_bits) {
  if (count < 2) return;
  tiling tiles = cut(queue, count, SORT_TILE, SORT_MEMBERS);
  uint32_t words = key_bits > 32 ? 2 : 1;
  uint32_t widest = on_cpu(queue) ? CPU_DIGIT_BITS : DEVICE_DIGIT_BITS;
  size_t counters = (on_cpu(queue) ? 1 : SORT_MEMBERS + 1) * sizeof(uint32_t);
  conch_device_span all_keys[] = {keys, take_words(queue, count * words)};
  conch_device_span all_values[] = {values, take_words(queue, count)};
  conch_device_span counts = take_words(queue, tiles.grid.items << widest);
  size_t from = 0;
  for (uint32_t shift = 0, bits; shift < key_bits; shift += bits, from ^= 1) {
    // The bits left in this word, shared evenly among the passes that they need.
    uint32_t left = CONCH_MIN(key_bits - shift, 32 - shift % 32);
    uint32_t passes = (left + widest - 1) / widest;
    bits = (left + passes - 1) / passes;
    uint32_t mask = (1u << bits) - 1;
    CONCH_LAUNCH(queue, count_digits, tiles.grid, all_keys[from], tiles.count, tiles.tile, words,
                 shift, mask, counts, conch_shared(sizeof(uint32_t) << bits));
    conch_device_span starts = conch_enqueue_offsets(queue, counts, tiles.grid.items << bits);
    CONCH_LAUNCH(queue, move_by_digit, tiles.grid, all_keys[from], all_values[from], tiles.count,
                 tiles.tile, words, shift, mask, starts, all_keys[!from], all_values[!from],
                 conch_shared(counters << bits));
  }
  if (!from) return;
  conch_enqueue_copy(queue, all_keys[1], keys);
  conch_enqueue_copy(queue, all_values[1], values);
}
