// Kernels for the quantised types, for the level whose vector header comes first.
#pragma once

#if defined(WITH_VNNI)
#define SUMS_IN_16_BITS(bits) ((bits) < 0)  // never
#else
// Under 8 bits, a lane holds two 16-bit sums. They may wrap on the way, but end in range.
#define SUMS_IN_16_BITS(bits) ((bits) < 8)
#endif

CONCH_UNFOLDED words add_products(int bits, words sums, words codes, words steps) {
  if (SUMS_IN_16_BITS(bits)) return (words)((shorts)sums + multiply_pairs(codes, steps));
#if defined(WITH_VNNI)
  return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)steps);
#else
  return sums + widen_sums(multiply_pairs(codes, steps));
#endif
}

CONCH_UNFOLDED integers finish_sums(int bits, words sums) {
  return (integers)(SUMS_IN_16_BITS(bits) ? widen_sums((shorts)sums) : sums);
}

// A vector of rows' scales for one group: that of each part, or the scale and the minimum.
typedef struct group_scales {
  floats of[2];
} group_scales;

CONCH_UNFOLDED words load_quad(int bits, const uint8_t *lines, int quad) {
  words codes = {0};
  EACH(i, CONCH_QUAD_PIECES) {
    conch_quad_piece piece = conch_piece_of(bits, quad, i);
    words line = load_words(lines + piece.line * CONCH_LINE_BYTES);
    codes |= line >> piece.shift & piece.mask * 0x01010101u;
  }
  return codes;
}

CONCH_UNFOLDED floats load_factors(int bits, const uint8_t *lines, int index) {
  words quad = load_quad(bits, lines, index / 4);
  int shift = index % 4 * 8;
  integers factors =
      bits == 8 ? (integers)(quad << (24 - shift)) >> 24 : (integers)(quad >> shift & 255);
  return __builtin_convertvector(factors, floats);
}

// The scales of each group of a block. `halves` and `lines` point at the vector's rows, as if the
// block began with halves and with lines.
CONCH_UNFOLDED void load_scales(conch_weight_layout layout, const uint8_t *halves,
                                const uint8_t *lines, group_scales *out) {
  floats scale = load_halves(halves);
  floats minimum = layout.has_minimum ? load_halves(halves + CONCH_HALVES_BYTES) : scale;
  lines += conch_layout_factors_at(layout);
  EACH(group, layout.groups) {
    floats first = scale, second = minimum;
    if (layout.factor_bits == 8) {
      first = scale * load_factors(8, lines, 2 * group);
      second = scale * load_factors(8, lines, 2 * group + 1);
    } else if (layout.factor_bits) {
      first = scale * load_factors(6, lines, group);
      second = -minimum * load_factors(6, lines, 8 + group);
    }
    if (layout.has_minimum && layout.centre) second += (float)layout.centre * first;
    out[group].of[0] = first;
    if (layout.has_minimum || layout.factor_bits) out[group].of[1] = second;
  }
}

CONCH_UNFOLDED void expand(conch_weight_layout layout, const uint8_t *block, size_t columns,
                           uint8_t *panel) {
  for (size_t groups = columns / CONCH_GROUP_VALUES; groups; groups -= layout.groups) {
    for (int row = 0; row < CONCH_MATRIX_TILE_ROWS; row += LANES) {
      group_scales scales[CONCH_BLOCK_MOST_GROUPS];
      load_scales(layout, block + 2 * row, block + 4 * row, scales);
      for (int group = 0; group < layout.groups; group++) {
        const uint8_t *lines = block + conch_layout_codes_at(layout, group) + 4 * row;
        uint8_t *to = panel + group * CONCH_PANEL_GROUP_BYTES + 4 * row;
        EACH(quad, CONCH_GROUP_QUADS) {
          store_words(to + quad * CONCH_LINE_BYTES, load_quad(layout.bits, lines, quad));
        }
        EACH(i, conch_layout_parts(layout) + layout.has_minimum) {
          store_words(to + (CONCH_GROUP_QUADS + i) * CONCH_LINE_BYTES, (words)scales[group].of[i]);
        }
      }
    }
    block += conch_layout_block_bytes(layout);
    panel += layout.groups * CONCH_PANEL_GROUP_BYTES;
  }
}

enum { PATCH_VECTORS = 2 };

// One group of a patch's rows.
typedef struct group_rows {
  int stored_bits;
  const uint8_t *lines[PATCH_VECTORS];
  const floats *scales[PATCH_VECTORS][2];
  // For weights that come from memory: where the group lies in its tiles, and its cache lines.
  const conch_matrix_pass *pass;
  size_t offset;
  int cache_lines;
} group_rows;

// Each quad asks for its share of them, which is a sixth faster than asking for all at once.
CONCH_UNFOLDED void prefetch_share(patch at, const group_rows *rows, int quad) {
  int first = quad * rows->cache_lines / CONCH_GROUP_QUADS;
  int end = (quad + 1) * rows->cache_lines / CONCH_GROUP_QUADS;
  if (end > first) patch_prefetch(rows->pass, at, rows->offset + 64 * first, 64 * (end - first));
}

CONCH_UNFOLDED void add_group(conch_weight_layout layout, patch at, const group_rows *rows,
                              const conch_input_group *const *inputs, size_t group,
                              floats (*sums)[CODE_TOKENS]) {
  int parts = conch_layout_parts(layout), quads = CONCH_GROUP_QUADS / parts;
  EACH(part, parts) {
    words exact[PATCH_VECTORS][CODE_TOKENS];
    EACH(t, at.tokens) EACH(v, at.vectors) {
      exact[v][t] = layout.centre ? spread_word(&inputs[t][group].starts[part]) : (words){0};
    }
    EACH(i, quads) {
      int quad = part * quads + i;
      prefetch_share(at, rows, quad);
      words codes[PATCH_VECTORS];
      EACH(v, at.vectors) codes[v] = load_quad(rows->stored_bits, rows->lines[v], quad);
      EACH(t, at.tokens) {
        words steps = spread_word(inputs[t][group].steps + 4 * quad);
        EACH(v, at.vectors) {
          exact[v][t] = add_products(layout.bits, exact[v][t], codes[v], steps);
          SETTLE(exact[v][t]);
        }
      }
    }
    EACH(t, at.tokens) EACH(v, at.vectors) {
      floats product = __builtin_convertvector(finish_sums(layout.bits, exact[v][t]), floats);
      floats scale = (floats)spread_word(&inputs[t][group].scale);
      floats sum = multiply_add(product * *rows->scales[v][part], scale, sums[v][t]);
      if (layout.has_minimum) {
        sum = multiply_add(*rows->scales[v][1], (floats)spread_word(&inputs[t][group].total), sum);
      }
      sums[v][t] = sum;
    }
  }
}

// Memory is the limit, so all the tiles advance together, a group at a time.
CONCH_UNFOLDED void multiply_few(const conch_matrix_pass *pass, int tokens,
                                 conch_weight_type type) {
  conch_weight_layout layout = conch_layout_of(type);
  size_t block_bytes = conch_layout_block_bytes(layout);
  size_t groups = pass->columns / CONCH_GROUP_VALUES;
  int share = (int)block_bytes / layout.groups;
  const conch_input_group *inputs[CODE_TOKENS];
  floats sums[PASS_VECTORS][CODE_TOKENS];
  group_scales scales[PASS_VECTORS][CONCH_BLOCK_MOST_GROUPS];
  EACH(t, tokens) inputs[t] = (const void *)(pass->inputs + t * pass->input_bytes);
  EACH(v, PASS_VECTORS) EACH(t, tokens) sums[v][t] = (floats){0};
  for (size_t done = 0; done < groups; done++) {
    size_t offset = done / layout.groups * block_bytes;
    int group = (int)(done % layout.groups);
    EACH_PATCH(at, pass, PATCH_VECTORS, tokens) {
      int first = at.first_tile * TILE_VECTORS;
      group_rows rows = {layout.bits, .pass = pass, offset + group * share, (share + 63) / 64};
      EACH(t, tokens) HIDE(inputs[t]);
      EACH(v, PATCH_VECTORS) {
        const uint8_t *lines = patch_rows(pass, at, v, offset, 4);
        if (!group)
          load_scales(layout, patch_rows(pass, at, v, offset, 2), lines, scales[first + v]);
        rows.lines[v] = lines + conch_layout_codes_at(layout, group);
        EACH(i, 2) rows.scales[v][i] = &scales[first + v][group].of[i];
      }
      add_group(layout, at, &rows, inputs, done, sums + first);
    }
  }
  EACH_PATCH(at, pass, PATCH_VECTORS, tokens) {
    EACH(v, PATCH_VECTORS) EACH(t, tokens) {
      store_words(patch_out(pass, at, v, t), (words)sums[at.first_tile * TILE_VECTORS + v][t]);
    }
  }
}

// Reads panels, or Q8_0's own blocks, which need no unpacking.
CONCH_UNFOLDED void multiply_many(const conch_matrix_pass *pass, int tokens,
                                  conch_weight_type type) {
  conch_weight_layout layout = conch_layout_of(type);
  const conch_input_group *inputs[CODE_TOKENS];
  EACH(t, tokens) inputs[t] = (const void *)(pass->inputs + t * pass->input_bytes);
  EACH_PATCH(at, pass, PATCH_VECTORS, tokens) {
    floats sums[PATCH_VECTORS][CODE_TOKENS];
    EACH(v, PATCH_VECTORS) EACH(t, tokens) {
      sums[v][t] = pass->resumes ? (floats)load_words(patch_out(pass, at, v, t)) : (floats){0};
    }
    for (size_t group = 0; group < pass->columns / CONCH_GROUP_VALUES; group++) {
      group_rows rows = {8};
      floats widened[PATCH_VECTORS];
      EACH(v, PATCH_VECTORS) {
        if (layout.bits == 8) {
          size_t offset = group * conch_layout_block_bytes(layout);
          widened[v] = load_halves(patch_rows(pass, at, v, offset, 2));
          rows.lines[v] = patch_rows(pass, at, v, offset + conch_layout_codes_at(layout, 0), 4);
          rows.scales[v][0] = &widened[v];
        } else {
          rows.lines[v] = patch_rows(pass, at, v, group * CONCH_PANEL_GROUP_BYTES, 4);
          const floats *scales =
              (const void *)(rows.lines[v] + CONCH_GROUP_QUADS * CONCH_LINE_BYTES);
          EACH(i, 2) rows.scales[v][i] = scales + i * TILE_VECTORS;
        }
      }
      add_group(layout, at, &rows, inputs, group, sums);
    }
    EACH(v, PATCH_VECTORS) EACH(t, tokens) {
      store_words(patch_out(pass, at, v, t), (words)sums[v][t]);
    }
  }
}

#define CODE_KERNELS(name, bits)                                                           \
  FEW_KERNELS(name, multiply_few, name)                                                    \
  KERNEL(name##_many, CODE_TOKENS, multiply_many, name)                                    \
  static void name##_expand(const uint8_t *blocks, size_t columns, uint8_t *panel) {       \
    expand(conch_layout_of(CONCH_WEIGHT_##name), blocks, columns, panel);                  \
  }                                                                                        \
  static const conch_matrix_kernels name##_kernels = {SUMS_IN_16_BITS(bits), FEW_OF(name), \
                                                      name##_many, CODE_TOKENS,            \
                                                      (bits) < 8 ? name##_expand : NULL};

CODE_KERNELS(Q8_0, 8)
CODE_KERNELS(Q4_0, 4)
CODE_KERNELS(Q4_1, 4)
CODE_KERNELS(Q5_0, 5)
CODE_KERNELS(Q5_1, 5)
CODE_KERNELS(Q4_K, 4)
CODE_KERNELS(Q5_K, 5)
CODE_KERNELS(Q6_K, 6)

static const conch_matrix_kernels *code_kernels(conch_weight_type type) {
  static const conch_matrix_kernels *const kernels[] = {
      [CONCH_WEIGHT_Q8_0] = &Q8_0_kernels, [CONCH_WEIGHT_Q4_0] = &Q4_0_kernels,
      [CONCH_WEIGHT_Q4_1] = &Q4_1_kernels, [CONCH_WEIGHT_Q5_0] = &Q5_0_kernels,
      [CONCH_WEIGHT_Q5_1] = &Q5_1_kernels, [CONCH_WEIGHT_Q4_K] = &Q4_K_kernels,
      [CONCH_WEIGHT_Q5_K] = &Q5_K_kernels, [CONCH_WEIGHT_Q6_K] = &Q6_K_kernels};
  return kernels[type];
}
