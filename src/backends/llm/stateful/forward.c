// One step. It alternates between loops over rows, which finish the last matrices' outputs and
// prepare the next ones' inputs, and loops over the tiles of those matrices.
#include "backends/llm/stateful/decoder.h"

enum {
  FEWEST_ROWS_TO_SHARE = 4,  // fewer cost less than handing them to another thread
  MOST_ROWS_PER_ITEM = 16,
  // Of weights times rows in an item, which then takes about 100 microseconds.
  ITEM_WORK = 2 << 20,
  MOST_ITEMS_PER_THREAD = 4,
};

typedef struct stage stage;
// Finishes what came before in one row, and returns the next matrices' activations.
typedef const float *activate_row(const stage *self, size_t row, float *scratch);

struct stage {
  const conch_decoder *decoder;
  size_t layer;
  activate_row *activate;
  const conch_module *pending;  // whose outputs are yet to be added to the residuals, or NULL
  const conch_module *norm;
  conch_projection projection;
  float *out;
  size_t out_stride;
  size_t rows_per_item, items;
};

static const conch_module *module_of(const conch_decoder *decoder, size_t layer, conch_role role) {
  return conch_weights_module(&decoder->weights, layer, role);
}

static float *residual_of(const conch_decoder *decoder, size_t row) {
  return decoder->residuals + row * decoder->residual_stride;
}

static float *products_of(const conch_decoder *decoder, size_t row) {
  return decoder->products + row * decoder->product_stride;
}

static void add_bias(const conch_decoder *decoder, const conch_module *module, float *values) {
  if (module->bias) decoder->kernels->add(values, module->bias, module->matrix.rows);
}

static const float *normalize_row(const stage *self, size_t row, float *scratch) {
  const conch_decoder *decoder = self->decoder;
  const conch_llm_shape *shape = &decoder->weights.shape;
  float *residual = residual_of(decoder, row);
  if (self->pending) {
    add_bias(decoder, self->pending, products_of(decoder, row));
    decoder->kernels->add(residual, products_of(decoder, row), shape->hidden);
  }
  decoder->kernels->normalize(residual, self->norm->factors, self->norm->bias, shape->epsilon,
                              shape->hidden, scratch);
  return scratch;
}

static const float *embed_row(const stage *self, size_t row, float *scratch) {
  const conch_decoder *decoder = self->decoder;
  const conch_run *run = &decoder->runs[decoder->rows[row].run];
  size_t position = run->position + row - run->first_row;
  float *residual = residual_of(decoder, row);
  conch_matrix_read_row(&module_of(decoder, 0, CONCH_ROLE_TOKENS)->matrix,
                        (size_t)decoder->rows[row].token, residual);
  if (decoder->rope.pairs) {
    conch_rope_turns(&decoder->rope, position, decoder->turns + row * 2 * decoder->rope.pairs);
  } else {
    conch_matrix_read_row(&module_of(decoder, 0, CONCH_ROLE_POSITIONS)->matrix, position, scratch);
    decoder->kernels->add(residual, scratch, decoder->weights.shape.hidden);
  }
  return normalize_row(self, row, scratch);
}

static const float *pass_row(const stage *self, size_t row, float *scratch) {
  (void)scratch;
  return products_of(self->decoder, row);
}

static const float *gate_row(const stage *self, size_t row, float *scratch) {
  (void)scratch;
  const conch_decoder *decoder = self->decoder;
  const conch_module *gate = module_of(decoder, self->layer, CONCH_ROLE_GATE);
  float *values = products_of(decoder, row);
  add_bias(decoder, module_of(decoder, self->layer, CONCH_ROLE_UP), values);
  if (gate->matrix.packed) {
    float *gates = values + conch_decoder_column(decoder, CONCH_ROLE_GATE);
    add_bias(decoder, gate, gates);
    decoder->kernels->gate(values, gates, decoder->weights.shape.inner);
  } else {
    decoder->kernels->gelu(values, decoder->weights.shape.inner);
  }
  return values;
}

static char *inputs_of(const stage *self, size_t matrix) {
  return self->decoder->inputs + self->projection.input_starts[matrix] * self->decoder->row_count;
}

static void prepare_rows(const void *context, size_t item, size_t worker) {
  const stage *self = context;
  const conch_decoder *decoder = self->decoder;
  size_t first = item * self->rows_per_item;
  for (size_t row = first; row < CONCH_MIN(first + self->rows_per_item, decoder->row_count);
       row++) {
    const float *activations =
        self->activate(self, row, decoder->workers + worker * decoder->worker_stride);
    for (size_t i = 0; i < self->projection.count; i++) {
      const conch_matrix *matrix = self->projection.matrices[i];
      if (!self->projection.prepares[i]) continue;
      conch_matrix_prepare(matrix, activations, inputs_of(self, i) + row * matrix->input_bytes);
    }
  }
}

// Counting through the tiles of all the projection's matrices.
static size_t first_tile_of(const stage *self, size_t item) {
  size_t tiles = self->projection.tiles;
  if (item == self->items) return tiles;
  size_t tile = tiles * item / self->items;
  return tiles < self->items * 2 * CONCH_MATRIX_BEST_TILES
             ? tile
             : (tile + CONCH_MATRIX_BEST_TILES / 2) / CONCH_MATRIX_BEST_TILES *
                   CONCH_MATRIX_BEST_TILES;
}

static void multiply_tiles(const void *context, size_t item, size_t worker) {
  (void)worker;
  const stage *self = context;
  size_t first = first_tile_of(self, item), end = first_tile_of(self, item + 1);
  for (size_t i = 0, start = 0; i < self->projection.count; i++) {
    const conch_matrix *matrix = self->projection.matrices[i];
    size_t from = CONCH_MAX(first, start), to = CONCH_MIN(end, start + matrix->tiles);
    if (from < to) {
      float *out =
          self->out + self->projection.columns[i] + (from - start) * CONCH_MATRIX_TILE_ROWS;
      conch_matrix_multiply(matrix, from - start, to - from, inputs_of(self, i),
                            self->decoder->row_count, out, self->out_stride);
    }
    start += matrix->tiles;
  }
}

// Short work is one long stream for each thread. Long work is cut finer, so that a thread that was
// held up takes less of it.
static size_t count_items(const stage *self) {
  const conch_decoder *decoder = self->decoder;
  if (decoder->threads == 1 || !self->projection.matrices[0]) return 1;
  size_t work = self->projection.tiles * CONCH_MATRIX_TILE_ROWS *
                self->projection.matrices[0]->columns * (1 + decoder->row_count / 8);
  size_t each = CONCH_MIN(1 + work / decoder->threads / ITEM_WORK, (size_t)MOST_ITEMS_PER_THREAD);
  return CONCH_MIN(each * decoder->threads, self->projection.tiles);
}

// Runs the matrices from `first` to `last` of the stage's layer.
static void project(stage self, conch_role first, conch_role last) {
  const conch_decoder *decoder = self.decoder;
  bool is_output = first == CONCH_ROLE_OUTPUT;
  self.projection = conch_decoder_projection(decoder, self.layer, first, last);
  self.out = is_output ? decoder->logits : decoder->products;
  self.out_stride = is_output ? decoder->logit_stride : decoder->product_stride;
  size_t share = CONCH_MAX(decoder->row_count / decoder->threads, (size_t)FEWEST_ROWS_TO_SHARE);
  self.rows_per_item = CONCH_MIN(share, (size_t)MOST_ROWS_PER_ITEM);
  self.items = count_items(&self);
  conch_team_for(decoder->team, (decoder->row_count - 1) / self.rows_per_item + 1, prepare_rows,
                 &self);
  conch_team_for(decoder->team, self.items, multiply_tiles, &self);
}

// Leaves one row, the last, of each run that wants logits.
static void drop_unwanted_rows(conch_decoder *decoder) {
  size_t kept = 0, turn_count = 2 * decoder->rope.pairs;
  for (size_t i = 0; i < decoder->run_count; i++) {
    conch_run run = decoder->runs[i];
    if (!run.wants_logits) continue;
    size_t row = run.first_row + run.count - 1;
    memmove(residual_of(decoder, kept), residual_of(decoder, row),
            decoder->residual_stride * sizeof(float));
    memmove(decoder->turns + kept * turn_count, decoder->turns + row * turn_count,
            turn_count * sizeof(float));
    decoder->runs[kept] = (conch_run){run.slot, run.position + run.count - 1, kept, 1, true};
    kept++;
  }
  decoder->run_count = decoder->row_count = kept;
}

// `kept_rows` go on from the layer's attention. Of the others, only K and V are ever needed.
static void run_layer(conch_decoder *decoder, size_t layer, size_t kept_rows) {
  stage entry = {decoder, layer, layer ? normalize_row : embed_row,
                 layer ? module_of(decoder, layer - 1, CONCH_ROLE_DOWN) : NULL,
                 module_of(decoder, layer, CONCH_ROLE_ATTENTION_NORM)};
  if (kept_rows == decoder->row_count) {
    project(entry, CONCH_ROLE_QUERY, CONCH_ROLE_VALUE);
    conch_decoder_attend(decoder, layer);
  } else {
    project(entry, CONCH_ROLE_KEY, CONCH_ROLE_VALUE);
    conch_decoder_remember(decoder, layer);
    drop_unwanted_rows(decoder);
    if (!kept_rows) return;
    project((stage){decoder, layer, normalize_row, NULL, entry.norm}, CONCH_ROLE_QUERY,
            CONCH_ROLE_QUERY);
    conch_decoder_recall(decoder, layer);
  }
  project((stage){decoder, layer, pass_row}, CONCH_ROLE_MIX, CONCH_ROLE_MIX);
  project((stage){decoder, layer, normalize_row, module_of(decoder, layer, CONCH_ROLE_MIX),
                  module_of(decoder, layer, CONCH_ROLE_MLP_NORM)},
          CONCH_ROLE_GATE, CONCH_ROLE_UP);
  project((stage){decoder, layer, gate_row}, CONCH_ROLE_DOWN, CONCH_ROLE_DOWN);
}

static conch_status add_run(conch_decoder *decoder, const conch_llm_feed *feed) {
  const conch_llm_pipeline *limits = &decoder->pipeline;
  if (decoder->run_count == limits->slots || feed->slot >= limits->slots || !feed->count ||
      feed->count > limits->step_tokens + limits->slots - decoder->row_count ||
      feed->position + feed->count > limits->sizes.positions) {
    return conch_fail(CONCH_INTERNAL, "a step does not fit the planned cache");
  }
  for (size_t i = 0; i < feed->count; i++) {
    if (feed->tokens[i] < 0 || (size_t)feed->tokens[i] >= limits->vocabulary) {
      return conch_invalid("token %d is not among the model's %zu", feed->tokens[i],
                           limits->vocabulary);
    }
    decoder->rows[decoder->row_count + i] =
        (conch_row){feed->tokens[i], (uint32_t)decoder->run_count};
  }
  decoder->runs[decoder->run_count++] =
      (conch_run){feed->slot, feed->position, decoder->row_count, feed->count, feed->wants_logits};
  decoder->row_count += feed->count;
  return CONCH_OK;
}

conch_status conch_decoder_step(conch_llm_pipeline *pipeline, conch_llm_feed *feeds, size_t count) {
  conch_decoder *decoder = CONCH_CONTAINER_OF(pipeline, conch_decoder, pipeline);
  decoder->run_count = decoder->row_count = 0;
  size_t wanted = 0;
  for (size_t i = 0; i < count; i++) {
    CONCH_TRY(add_run(decoder, &feeds[i]));
    if (feeds[i].wants_logits) feeds[i].logits = decoder->logits + wanted++ * decoder->logit_stride;
  }
  decoder->threads =
      decoder->row_count > count ? decoder->prefill_threads : decoder->generate_threads;
  conch_team_begin(decoder->team, decoder->threads);
  size_t last = decoder->weights.shape.layers - 1;
  for (size_t layer = 0; layer <= last; layer++) {
    run_layer(decoder, layer, layer == last ? wanted : decoder->row_count);
  }
  if (wanted) {
    project((stage){decoder, 0, normalize_row, module_of(decoder, last, CONCH_ROLE_DOWN),
                    module_of(decoder, 0, CONCH_ROLE_FINAL_NORM)},
            CONCH_ROLE_OUTPUT, CONCH_ROLE_OUTPUT);
  }
  conch_team_end(decoder->team);
  return CONCH_OK;
}
