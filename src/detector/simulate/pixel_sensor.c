// A path is cut into short steps. Each frees a log-normal charge, which drifts to the readout side,
// aslant in the magnetic field, and spreads on its way.
#include "detector/simulate/pixel_sensor.h"

#include "device/dialect/math.h"

#define STEP 10e-4f
#define ELECTRONS_PER_CM 90e4f
#define CHARGE_WIDTH 0.8f  // of its logarithm
#define DIFFUSION 4e-4f

enum {
  FEWEST_STEPS = 10,
  // An event has about a million steps, so one random word picks each one's numbers from tables.
  SAMPLE_BITS = 12,
  SAMPLES = 1 << SAMPLE_BITS,
  PITCHES_X = CONCH_PIXEL_ROWS + 2,
  PITCHES_Y = CONCH_PIXEL_COLUMNS + CONCH_PIXEL_CHIPS,
};

struct conch_pixel_sensor {
  float charges[SAMPLES];  // of mean 1
  float spreads[SAMPLES];  // of mean 0
  uint16_t row_at[PITCHES_X], column_at[PITCHES_Y];
};

static void draw_samples(conch_pixel_sensor *sensor) {
  conch_random random = conch_random_start(0, 0, CONCH_STREAM_PIXEL);
  float sum = 0;
  for (int i = 0; i < SAMPLES; i++) {
    float normal = i % 2 ? -sensor->spreads[i - 1] : conch_random_normal(&random);
    sensor->spreads[i] = normal;
    sum += sensor->charges[i] = exp_f32(CHARGE_WIDTH * normal);
  }
  for (int i = 0; i < SAMPLES; i++) {
    sensor->spreads[i] *= DIFFUSION;
    sensor->charges[i] *= SAMPLES / sum;
  }
}

const conch_pixel_sensor *conch_pixel_sensor_create(conch_arena *arena) {
  conch_pixel_sensor *sensor = CONCH_ARENA_NEW(arena, conch_pixel_sensor, 1);
  if (!sensor) return NULL;
  draw_samples(sensor);
  for (int row = 0, at = 0; row < CONCH_PIXEL_ROWS; row++) {
    bool big = row == CONCH_PIXEL_CHIP_ROWS - 1 || row == CONCH_PIXEL_CHIP_ROWS;
    for (int i = 0; i <= big; i++) sensor->row_at[at++] = (uint16_t)row;
  }
  for (int column = 0, at = 0; column < CONCH_PIXEL_COLUMNS; column++) {
    bool big = (column + 1) % CONCH_PIXEL_CHIP_COLUMNS <= 1;
    for (int i = 0; i <= big; i++) sensor->column_at[at++] = (uint16_t)column;
  }
  return sensor;
}

void conch_pixel_ionise(const conch_pixel_sensor *sensor, const conch_pixel_module *module,
                        const conch_pixel_crossing *crossing, conch_random *random,
                        conch_pixel_image *image) {
  float thickness = crossing->module < CONCH_PIXEL_BARREL_MODULES
                        ? (float)CONCH_PIXEL_BARREL_THICKNESS
                        : (float)CONCH_PIXEL_DISK_THICKNESS;
  float path = thickness / abs_f32(crossing->direction[2]);
  int steps = CONCH_MAX((int)(path / STEP), FEWEST_STEPS);
  float electrons = ELECTRONS_PER_CM * path / (float)steps;

  // Where the first step's charge arrives, from the module's corner, and how each next one differs.
  float start[2] = {(float)CONCH_PIXEL_HALF_WIDTH, (float)CONCH_PIXEL_HALF_LENGTH}, stride[2];
  for (int i = 0; i < 2; i++) {
    float across = thickness * crossing->direction[i] / crossing->direction[2];
    stride[i] = (across - module->lorentz_width[i]) / (float)steps;
    start[i] += crossing->position[i] - across / 2 + stride[i] / 2;
  }

  size_t count = 0;
  conch_random own = *random;
  for (int step = 0; step < steps; step++) {
    uint64_t bits = conch_random_bits(&own);
    float x = start[0] + stride[0] * (float)step + sensor->spreads[bits % SAMPLES];
    float y = start[1] + stride[1] * (float)step + sensor->spreads[(bits >> SAMPLE_BITS) % SAMPLES];
    x *= (float)(1 / CONCH_PIXEL_PITCH_X);
    y *= (float)(1 / CONCH_PIXEL_PITCH_Y);
    if (x < 0 || x >= PITCHES_X || y < 0 || y >= PITCHES_Y) continue;
    uint32_t pixel = sensor->column_at[(int)y] * CONCH_PIXEL_ROWS + sensor->row_at[(int)x];
    image->touched[count] = pixel;
    count += image->electrons[pixel] == 0;
    image->electrons[pixel] += electrons * sensor->charges[bits >> (64 - SAMPLE_BITS)];
  }
  *random = own;
  image->touched_count = count;
}
