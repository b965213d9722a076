#include "backends/llm/matrix/block.h"

#include <math.h>
#include <string.h>

#include "codec/number.h"

#define EACH_BYTE 0x01010101u

// Reading a file's blocks

static void split_nibbles(const uint8_t *restrict bytes, int count, uint8_t *restrict low,
                          uint8_t *restrict high) {
  for (int i = 0; i < count; i++) {
    low[i] = bytes[i] & 15;
    high[i] = bytes[i] >> 4;
  }
}

// Adds to 32 codes the bits above their nibbles, which lie at `shift` in as many bytes.
static void add_high_bits(const uint8_t *restrict bytes, int shift, int mask,
                          uint8_t *restrict codes) {
  for (int i = 0; i < CONCH_GROUP_VALUES; i++) codes[i] |= (bytes[i] >> shift & mask) << 4;
}

static void read_small_codes(int bits, const uint8_t *restrict bytes, uint8_t *restrict codes) {
  if (bits == 8) {
    for (int i = 0; i < CONCH_GROUP_VALUES; i++) codes[i] = bytes[i] ^ 128;
    return;
  }
  split_nibbles(bytes + (bits == 5 ? 4 : 0), 16, codes, codes + 16);
  if (bits == 4) return;
  CONCH_UNROLL
  for (int i = 0; i < CONCH_GROUP_VALUES; i++) codes[i] |= (bytes[i / 8] >> i % 8 & 1) << 4;
}

// Q4_K and Q5_K, after their two halves.
static void read_factored_codes(int bits, const uint8_t *bytes, conch_weight_block *out) {
  for (int i = 0; i < 4; i++) {
    out->factors[i] = bytes[i] & 63;
    out->factors[i + 4] = (bytes[i + 8] & 15) | bytes[i] >> 6 << 4;
    out->factors[i + 8] = bytes[i + 4] & 63;
    out->factors[i + 12] = bytes[i + 8] >> 4 | bytes[i + 4] >> 6 << 4;
  }
  const uint8_t *fifths = bytes + 12, *nibbles = fifths + (bits == 5 ? 32 : 0);
  for (int i = 0; i < 4; i++) {
    split_nibbles(nibbles + 32 * i, 32, out->codes + 64 * i, out->codes + 64 * i + 32);
  }
  if (bits == 4) return;
  for (int group = 0; group < 8; group++) add_high_bits(fifths, group, 1, out->codes + 32 * group);
}

static void read_q6_k(const uint8_t *bytes, conch_weight_block *out) {
  for (int i = 0; i < 2; i++) {
    split_nibbles(bytes + 64 * i, 64, out->codes + 128 * i, out->codes + 128 * i + 64);
  }
  for (int group = 0; group < 8; group++) {
    add_high_bits(bytes + 128 + group / 4 * 32, group % 4 * 2, 3, out->codes + 32 * group);
  }
  memcpy(out->factors, bytes + 192, sizeof out->factors);
  memcpy(&out->scale, bytes + 208, sizeof out->scale);
}

void conch_weight_block_from_file(conch_weight_type type, const uint8_t *bytes,
                                  conch_weight_block *out) {
  if (type == CONCH_WEIGHT_Q6_K) {
    read_q6_k(bytes, out);
    return;
  }
  conch_weight_layout layout = conch_layout_of(type);
  memcpy(&out->scale, bytes, 2);
  if (layout.has_minimum) memcpy(&out->minimum, bytes + 2, 2);
  bytes += layout.has_minimum ? 4 : 2;
  if (layout.factor_bits) {
    read_factored_codes(layout.bits, bytes, out);
  } else {
    read_small_codes(layout.bits, bytes, out->codes);
  }
}

// To and from floats

void conch_weight_block_from_floats(conch_weight_type type, const float *values,
                                    conch_weight_block *out) {
  float extreme = 0;
  for (int i = 0; i < CONCH_GROUP_VALUES; i++) {
    if (fabsf(values[i]) > fabsf(extreme) || isnan(values[i])) extreme = values[i];
  }
  float scale = type == CONCH_WEIGHT_Q8_0 ? fabsf(extreme) / 127 : extreme / -8;
  out->scale = conch_half_from_double(scale);
  if (!isnormal(scale)) {
    memset(out->codes, conch_layout_of(type).centre, CONCH_GROUP_VALUES);
    return;
  }
  float inverse = 1 / scale;
  for (int i = 0; i < CONCH_GROUP_VALUES; i++) {
    float steps = values[i] * inverse;
    // In a double the sum is exact, so Q8_0's halves round away from zero.
    out->codes[i] = type == CONCH_WEIGHT_Q8_0 ? 128 + (int)(steps + copysign(0.5, steps))
                                              : CONCH_MIN(15, (int)(steps + 8.5f));
  }
}

float conch_weight_block_scale(conch_weight_layout layout, const conch_weight_block *block,
                               int group, int part) {
  float scale = conch_half_to_float(block->scale);
  if (layout.factor_bits == 8) return scale * (int8_t)block->factors[2 * group + part];
  return layout.factor_bits ? scale * block->factors[group] : scale;
}

float conch_weight_block_minimum(conch_weight_layout layout, const conch_weight_block *block,
                                 int group) {
  float minimum = conch_half_to_float(block->minimum);
  return layout.factor_bits ? -minimum * block->factors[8 + group] : minimum;
}

void conch_weight_block_to_floats(conch_weight_type type, const conch_weight_block *block,
                                  float *out) {
  conch_weight_layout layout = conch_layout_of(type);
  int parts = conch_layout_parts(layout), count = CONCH_GROUP_VALUES / parts;
  for (int part = 0; part < layout.groups * parts; part++, out += count) {
    const uint8_t *codes = block->codes + part * count;
    float scale = conch_weight_block_scale(layout, block, part / parts, part % parts);
    if (layout.has_minimum) {
      float minimum = conch_weight_block_minimum(layout, block, part);
      for (int i = 0; i < count; i++) out[i] = scale * codes[i] + minimum;
    } else {
      for (int i = 0; i < count; i++) out[i] = scale * (codes[i] - layout.centre);
    }
  }
}

void conch_weight_to_floats(conch_weight_type type, const void *source, size_t count, float *out) {
  const uint8_t *bytes = source;
  if (type == CONCH_WEIGHT_F32) {
    memcpy(out, source, count * sizeof *out);
  } else if (!conch_layout_of(type).groups) {
    for (size_t i = 0; i < count; i++) {
      uint16_t bits;
      memcpy(&bits, bytes + 2 * i, 2);
      out[i] = type == CONCH_WEIGHT_F16 ? conch_half_to_float(bits) : conch_bfloat16_to_float(bits);
    }
  } else {
    size_t values = conch_weight_block_values(type), size = conch_weight_bytes(type, values);
    conch_weight_block block = {0};
    for (size_t done = 0; done < count; done += values, bytes += size) {
      conch_weight_block_from_file(type, bytes, &block);
      conch_weight_block_to_floats(type, &block, out + done);
    }
  }
}

// To and from tiles. `lines` points at the row's four bytes in the first line.

CONCH_UNFOLDED void pack_quads(int bits, int quads, const uint8_t *bytes, uint8_t *lines) {
  uint32_t words[CONCH_GROUP_QUADS] = {0};
  CONCH_UNROLL
  for (int quad = 0; quad < quads; quad++) {
    uint32_t value;
    memcpy(&value, bytes + 4 * quad, 4);
    CONCH_UNROLL
    for (int i = 0; i < CONCH_QUAD_PIECES; i++) {
      conch_quad_piece piece = conch_piece_of(bits, quad, i);
      words[piece.line] |= (value & piece.mask * EACH_BYTE) << piece.shift;
    }
  }
  CONCH_UNROLL
  for (int line = 0; line < quads * bits / 8; line++) {
    memcpy(lines + line * CONCH_LINE_BYTES, &words[line], 4);
  }
}

CONCH_UNFOLDED void unpack_quads(int bits, int quads, const uint8_t *lines, uint8_t *bytes) {
  CONCH_UNROLL
  for (int quad = 0; quad < quads; quad++) {
    uint32_t value = 0, word;
    CONCH_UNROLL
    for (int i = 0; i < CONCH_QUAD_PIECES; i++) {
      conch_quad_piece piece = conch_piece_of(bits, quad, i);
      memcpy(&word, lines + piece.line * CONCH_LINE_BYTES, 4);
      value |= word >> piece.shift & piece.mask * EACH_BYTE;
    }
    memcpy(bytes + 4 * quad, &value, 4);
  }
}

// Constant widths let the compiler work out the pieces.
#define WITH_BITS(function, bits, ...)     \
  switch (bits) {                          \
  case 4: function(4, __VA_ARGS__); break; \
  case 5: function(5, __VA_ARGS__); break; \
  case 6: function(6, __VA_ARGS__); break; \
  case 8: function(8, __VA_ARGS__); break; \
  default: break;                          \
  }

void conch_weight_block_pack(conch_weight_type type, const conch_weight_block *block,
                             uint8_t *packed, size_t row) {
  conch_weight_layout layout = conch_layout_of(type);
  memcpy(packed + 2 * row, &block->scale, 2);
  if (layout.has_minimum) memcpy(packed + CONCH_HALVES_BYTES + 2 * row, &block->minimum, 2);
  packed += 4 * row;
  WITH_BITS(pack_quads, layout.factor_bits, CONCH_BLOCK_FACTORS / 4, block->factors,
            packed + conch_layout_factors_at(layout))
  for (int group = 0; group < layout.groups; group++) {
    WITH_BITS(pack_quads, layout.bits, CONCH_GROUP_QUADS, block->codes + group * CONCH_GROUP_VALUES,
              packed + conch_layout_codes_at(layout, group))
  }
}

void conch_weight_block_unpack(conch_weight_type type, const uint8_t *packed, size_t row,
                               conch_weight_block *out) {
  conch_weight_layout layout = conch_layout_of(type);
  memcpy(&out->scale, packed + 2 * row, 2);
  if (layout.has_minimum) memcpy(&out->minimum, packed + CONCH_HALVES_BYTES + 2 * row, 2);
  packed += 4 * row;
  WITH_BITS(unpack_quads, layout.factor_bits, CONCH_BLOCK_FACTORS / 4,
            packed + conch_layout_factors_at(layout), out->factors)
  for (int group = 0; group < layout.groups; group++) {
    WITH_BITS(unpack_quads, layout.bits, CONCH_GROUP_QUADS,
              packed + conch_layout_codes_at(layout, group),
              out->codes + group * CONCH_GROUP_VALUES)
  }
}
