// Particles leave deposits in pixels. Sorted into the order of the readout, those of each pixel are
// summed, and a sum above the threshold becomes a raw word.
#include "detector/simulate/pixel.h"

#include "detector/pixel_cabling.h"
#include "detector/pixel_gains.h"
#include "detector/simulate/pixel_sensor.h"
#include "device/primitives.h"

#define NOISE 350.0f  // electrons

// An address is a chip's place in the cabling, above the column and the row within that chip.
enum {
  ROW_BITS = 7,
  PIXEL_BITS = ROW_BITS + 6,
  ADDRESS_BITS = PIXEL_BITS + 16,
  CHIPS_OF_FED = CONCH_PIXEL_LINKS * CONCH_PIXEL_ROCS,
};

enum {
  RAW,
  PIXEL_MODULE,
  PIXEL_ROW,
  PIXEL_COLUMN,
  PIXEL_PARTICLE,
  HIT_MODULE,
  HIT_X,
  HIT_Y,
  HIT_PARTICLE,
  TENSORS,
};

static const conch_event_tensor tensors[TENSORS] = {
    {"PixelRaw", CONCH_TYPE_UINT8},
    {"SimPixel_module", CONCH_TYPE_UINT16, .optional = true},
    {"SimPixel_row", CONCH_TYPE_UINT16, .optional = true},
    {"SimPixel_col", CONCH_TYPE_UINT16, .optional = true},
    {"SimPixel_particle", CONCH_TYPE_INT32, .optional = true},
    {"SimHit_module", CONCH_TYPE_UINT16, .optional = true},
    {"SimHit_localX", CONCH_TYPE_FP32, .optional = true},
    {"SimHit_localY", CONCH_TYPE_FP32, .optional = true},
    {"SimHit_particle", CONCH_TYPE_INT32, .optional = true},
};

typedef struct wired_chip {
  uint32_t place;  // in the cabling
  conch_pixel_chip_frame frame;
} wired_chip;

typedef struct detector {
  conch_pixel_module modules[CONCH_PIXEL_MODULES];
  const conch_pixel_volume *volume;
  const conch_pixel_sensor *sensor;
  wired_chip chips[CONCH_PIXEL_MODULES][2][CONCH_PIXEL_CHIPS / 2];  // by rising row and column
  uint32_t feds;
} detector;

static void wire_chips(const conch_pixel_cabling *cabling, detector *self) {
  for (uint32_t place = 0; place < CONCH_PIXEL_FEDS * CHIPS_OF_FED; place++) {
    uint32_t fed = place / CHIPS_OF_FED, link = place % CHIPS_OF_FED / CONCH_PIXEL_ROCS;
    conch_pixel_chip chip = cabling->chips[fed][link][place % CONCH_PIXEL_ROCS];
    if (!chip.connected) continue;
    conch_pixel_chip_frame frame = conch_pixel_chip_frame_of(chip.module, chip.number);
    self->chips[chip.module][frame.row / CONCH_PIXEL_CHIP_ROWS]
               [frame.column / CONCH_PIXEL_CHIP_COLUMNS] = (wired_chip){place, frame};
    self->feds = fed + 1;
  }
}

static conch_status prepare(const conch_simulation_settings *settings, conch_arena *arena,
                            const void **out_shared) {
  (void)settings;
  detector *self = CONCH_ARENA_NEW(arena, detector, 1);
  conch_pixel_cabling *cabling = CONCH_ARENA_NEW(arena, conch_pixel_cabling, 1);
  if (!self || !cabling) return conch_out_of_memory();
  conch_pixel_place_modules(self->modules);
  conch_pixel_lay_cables(cabling);
  wire_chips(cabling, self);
  self->volume = conch_pixel_volume_create(self->modules, arena);
  self->sensor = conch_pixel_sensor_create(arena);
  *out_shared = self;
  return self->volume && self->sensor ? CONCH_OK : conch_out_of_memory();
}

// What one particle left in one pixel.
typedef struct deposit {
  float electrons;
  int32_t particle;
  uint16_t module, row, column;
} deposit;

typedef struct sim_hit {
  conch_pixel_crossing crossing;
  int32_t particle;
} sim_hit;

typedef struct event {
  const detector *detector;
  conch_arena *arena;
  conch_random *random;
  sim_hit *hits;
  size_t hit_count;
  deposit *deposits;
  size_t deposit_count;
  uint32_t *addresses, *order;  // rising, and the deposit that has each
  conch_simulated_tensor *tensors;
} event;

static conch_status fly_particles(event *self, const conch_particles *all) {
  for (size_t i = 0; i < all->particle_count; i++) {
    const conch_particle *particle = &all->particles[i];
    conch_pixel_crossing crossings[CONCH_PIXEL_MOST_CROSSINGS];
    size_t count = conch_pixel_fly(self->detector->volume, particle,
                                   &all->collisions[particle->collision], self->random, crossings);
    for (size_t k = 0; k < count; k++) {
      self->hits = conch_arena_extend(self->arena, self->hits, self->hit_count, sizeof(sim_hit));
      if (!self->hits) return conch_out_of_memory();
      self->hits[self->hit_count++] = (sim_hit){crossings[k], (int32_t)i};
    }
  }
  return CONCH_OK;
}

static conch_status leave_deposits(event *self) {
  conch_pixel_image *image = CONCH_ARENA_NEW(self->arena, conch_pixel_image, 1);
  if (!image) return conch_out_of_memory();
  for (size_t i = 0; i < self->hit_count; i++) {
    const sim_hit *hit = &self->hits[i];
    int module = hit->crossing.module;
    conch_pixel_ionise(self->detector->sensor, &self->detector->modules[module], &hit->crossing,
                       self->random, image);
    for (size_t k = 0; k < image->touched_count; k++) {
      uint32_t pixel = image->touched[k];
      self->deposits =
          conch_arena_extend(self->arena, self->deposits, self->deposit_count, sizeof(deposit));
      if (!self->deposits) return conch_out_of_memory();
      self->deposits[self->deposit_count++] =
          (deposit){image->electrons[pixel], hit->particle, (uint16_t)module,
                    (uint16_t)(pixel % CONCH_PIXEL_ROWS), (uint16_t)(pixel / CONCH_PIXEL_ROWS)};
      image->electrons[pixel] = 0;
    }
  }
  return CONCH_OK;
}

static uint32_t address_of(const detector *self, const deposit *at) {
  const wired_chip *chip = &self->chips[at->module][at->row / CONCH_PIXEL_CHIP_ROWS]
                                       [at->column / CONCH_PIXEL_CHIP_COLUMNS];
  int row = (at->row - chip->frame.row) * chip->frame.row_step;
  int column = (at->column - chip->frame.column) * chip->frame.column_step;
  return chip->place << PIXEL_BITS | (uint32_t)(column << ROW_BITS | row);
}

static conch_status sort_deposits(event *self) {
  size_t size = self->deposit_count * sizeof(uint32_t);
  self->addresses = conch_arena_alloc(self->arena, size);
  self->order = conch_arena_alloc(self->arena, size);
  if (!self->addresses || !self->order) return conch_out_of_memory();
  for (uint32_t i = 0; i < self->deposit_count; i++) {
    self->addresses[i] = address_of(self->detector, &self->deposits[i]);
    self->order[i] = i;
  }
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(&(conch_device){CONCH_DEVICE_CPU}, &queue));
  conch_enqueue_sort(queue, conch_device_queue_result(queue, self->addresses, size),
                     conch_device_queue_result(queue, self->order, size), self->deposit_count,
                     ADDRESS_BITS);
  conch_status status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return status;
}

static float threshold_of(int module) {
  return module < conch_pixel_layer_starts[1]   ? 3000
         : module < conch_pixel_layer_starts[2] ? 2600
                                                : 2000;
}

static uint32_t adc_of(float electrons, bool innermost) {
  static const float factors[] = {CONCH_PIXEL_ELECTRONS_PER_UNIT};
  static const float offsets[] = {CONCH_PIXEL_ELECTRON_OFFSET};
  float gain = (float)CONCH_PIXEL_IDEAL_GAIN_CODE * CONCH_PIXEL_MOST_GAIN / CONCH_PIXEL_LAST_CODE;
  float pedestal =
      (float)CONCH_PIXEL_IDEAL_PEDESTAL_CODE * CONCH_PIXEL_MOST_PEDESTAL / CONCH_PIXEL_LAST_CODE;
  float adc = (electrons - offsets[!innermost]) / (factors[!innermost] * gain) + pedestal;
  return (uint32_t)CONCH_MIN(adc + 0.5f, 255.0f);
}

static uint32_t encode(uint32_t address, int module, float electrons) {
  bool innermost = module < CONCH_PIXEL_INNERMOST_MODULES;
  uint32_t chip = (address >> PIXEL_BITS) % CHIPS_OF_FED, pixel = address % (1 << PIXEL_BITS);
  if (!innermost) {  // by pairs of columns, and down each pair in a zigzag
    uint32_t column = pixel >> ROW_BITS, row = pixel % (1 << ROW_BITS);
    pixel = column / 2 << 8 | (CONCH_PIXEL_CHIP_ROWS - row) << 1 | column % 2;
  }
  return (chip / CONCH_PIXEL_ROCS + 1) << 26 | (chip % CONCH_PIXEL_ROCS + 1) << 21 | pixel << 8 |
         adc_of(electrons, innermost);
}

// Returns the values of a tensor that will have up to `rows`, or NULL.
static void *take_rows(const event *self, size_t tensor, size_t rows) {
  void *values = conch_arena_alloc(self->arena, rows * conch_dtype_size(tensors[tensor].type));
  self->tensors[tensor] = (conch_simulated_tensor){values, rows};
  return values;
}

typedef struct readout {
  uint32_t *words;
  size_t word_count;
  size_t next;  // among the sorted deposits
  size_t seen;  // how many were in pixels above the threshold; they move to the front of `order`
} readout;

static void read_pixels(const event *self, uint32_t fed, readout *to) {
  uint32_t end = (fed + 1) * CHIPS_OF_FED << PIXEL_BITS;
  while (to->next < self->deposit_count && self->addresses[to->next] < end) {
    size_t first = to->next;
    uint32_t address = self->addresses[first];
    int module = self->deposits[self->order[first]].module;
    float electrons = NOISE * conch_random_normal(self->random);
    for (; to->next < self->deposit_count && self->addresses[to->next] == address; to->next++)
      electrons += self->deposits[self->order[to->next]].electrons;
    if (electrons < threshold_of(module)) continue;
    to->words[to->word_count++] = encode(address, module, electrons);
    while (first < to->next) self->order[to->seen++] = self->order[first++];
  }
}

// The header and the trailer are minimal: the bunch crossing and the CRC are 0.
static void read_fragment(const event *self, uint32_t fed, uint64_t number, readout *to) {
  uint32_t *frame = to->words + to->word_count;
  size_t start = to->word_count + 2;
  to->word_count = start + 2;
  read_pixels(self, fed, to);
  if ((to->word_count - start) % 2) to->words[to->word_count++] = 0;
  uint32_t length = (uint32_t)(to->word_count - start) / 2 + 1;
  to->words[to->word_count++] = 0;
  to->words[to->word_count++] = 0xa0000000 | length;
  frame[0] = CONCH_PIXEL_FIRST_FED + fed;
  frame[1] = 8 * length;
  frame[2] = frame[0] << 8;
  frame[3] = 0x50000000 | (uint32_t)(number & 0xffffff);
}

static conch_status record_pixels(const event *self, size_t count) {
  uint16_t *modules = take_rows(self, PIXEL_MODULE, count);
  uint16_t *rows = take_rows(self, PIXEL_ROW, count);
  uint16_t *columns = take_rows(self, PIXEL_COLUMN, count);
  int32_t *particles = take_rows(self, PIXEL_PARTICLE, count);
  if (!modules || !rows || !columns || !particles) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    const deposit *seen = &self->deposits[self->order[i]];
    modules[i] = seen->module;
    rows[i] = seen->row;
    columns[i] = seen->column;
    particles[i] = seen->particle;
  }
  return CONCH_OK;
}

static conch_status read_out(const event *self, uint64_t number) {
  enum { AROUND_PAYLOAD = 7 };  // FED, size, header, padding and trailer
  uint32_t feds = self->detector->feds;
  size_t most_words = 1 + (size_t)feds * AROUND_PAYLOAD + self->deposit_count;
  readout to = {take_rows(self, RAW, most_words * sizeof(uint32_t))};
  if (!to.words) return conch_out_of_memory();
  to.words[to.word_count++] = feds;
  for (uint32_t fed = 0; fed < feds; fed++) read_fragment(self, fed, number, &to);
  self->tensors[RAW].rows = to.word_count * sizeof(uint32_t);
  return record_pixels(self, to.seen);
}

static conch_status record_hits(const event *self) {
  uint16_t *modules = take_rows(self, HIT_MODULE, self->hit_count);
  float *x = take_rows(self, HIT_X, self->hit_count), *y = take_rows(self, HIT_Y, self->hit_count);
  int32_t *particles = take_rows(self, HIT_PARTICLE, self->hit_count);
  if (!modules || !x || !y || !particles) return conch_out_of_memory();
  for (size_t i = 0; i < self->hit_count; i++) {
    const sim_hit *hit = &self->hits[i];
    modules[i] = (uint16_t)hit->crossing.module;
    x[i] = hit->crossing.position[0];
    y[i] = hit->crossing.position[1];
    particles[i] = hit->particle;
  }
  return CONCH_OK;
}

static conch_status digitise(const void *shared, uint64_t number, conch_simulated_event *source,
                             conch_simulated_tensor *out_tensors) {
  event self = {shared, source->arena, &source->random, .tensors = out_tensors};
  CONCH_TRY(fly_particles(&self, source->particles));
  CONCH_TRY(leave_deposits(&self));
  CONCH_TRY(sort_deposits(&self));
  CONCH_TRY(read_out(&self, number));
  return record_hits(&self);
}

const conch_digitiser conch_pixel_digitiser = {tensors, TENSORS, prepare, digitise};
