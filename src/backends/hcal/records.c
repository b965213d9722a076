#include "backends/hcal/records.h"

#include "backends/hcal/layout.h"
#include "detector/hcal_id.h"
#include "detector/hcal_ideal.h"

enum { ID, FIRST_VALUE };  // every table's fields
enum { CAPACITORS = CONCH_QIE_CAPACITORS, CALIBRATIONS = CAPACITORS * CONCH_QIE_RANGES };

#define ID_FIELD \
  { "id", CONCH_TYPE_UINT32 }
#define FLOATS(name, ...) \
  { name, CONCH_TYPE_FP32, __VA_ARGS__, .optional = true }

static const conch_qie_chip chips[HCAL_CHIPS] = {
    [HCAL_QIE11] = CONCH_QIE11, [HCAL_QIE8] = CONCH_QIE8};

static conch_status find_channels(conch_table *table, const uint32_t **out_channels) {
  return conch_table_find_channels(table, ID, conch_hcal_index, CONCH_HCAL_CHANNELS, out_channels);
}

// Where a field's floats go in the rows.
typedef struct placement {
  size_t start, step;
} placement;

// The rows of a record of floats: the ideal ones, then the table's fields in order.
typedef struct float_rows {
  size_t width;
  void (*ideal)(const conch_hcal_ideal *ideal, float *out_row);
  size_t placement_count;
  placement placements[HCAL_PEDESTAL_VALUES];
} float_rows;

static conch_status build_floats(conch_table *table, const float_rows *rows,
                                 conch_buffer **out_version) {
  size_t size = (HCAL_ROWS * rows->width + HCAL_SLACK) * sizeof(float);
  float *version = conch_record_version_create(size, out_version);
  if (!version) return conch_out_of_memory();
  const uint32_t *channels;
  CONCH_TRY(find_channels(table, &channels));
  for (size_t chip = 0; chip < HCAL_CHIPS; chip++) {
    float *first = version + chip * CONCH_HCAL_CHANNELS * rows->width;
    conch_hcal_ideal ideal = conch_hcal_ideal_of(chips[chip]);
    for (size_t channel = 0; channel < CONCH_HCAL_CHANNELS; channel++)
      rows->ideal(&ideal, first + channel * rows->width);
    for (size_t i = 0; i < rows->placement_count; i++) {
      conch_table_scatter(table, FIRST_VALUE + i, channels, rows->width, rows->placements[i].step,
                          first + rows->placements[i].start);
    }
  }
  return CONCH_OK;
}

static const conch_table_field chip_fields[] = {ID_FIELD, {"chip", CONCH_TYPE_INT32}};

static conch_status build_chips(conch_table *table, conch_buffer **out_version) {
  hcal_chips *version = conch_record_version_create(sizeof(*version), out_version);
  if (!version) return conch_out_of_memory();
  const uint32_t *channels;
  CONCH_TRY(find_channels(table, &channels));
  const int32_t *numbers = conch_table_values(table, FIRST_VALUE);
  for (size_t row = 0; row < table->rows; row++) {
    if (numbers[row] != CONCH_QIE8 && numbers[row] != CONCH_QIE11)
      return conch_table_fail(table, row, FIRST_VALUE, "the chip must be 8 or 11");
    version->chip[channels[row]] = numbers[row] == CONCH_QIE8 ? HCAL_QIE8 : HCAL_QIE11;
  }
  float *next = version->scales;
  for (size_t chip = 0; chip < HCAL_CHIPS; chip++) {
    int codes = CONCH_QIE_RANGES << conch_qie_mantissa_bits(chips[chip]);
    for (int code = 0; code < HCAL_CODES; code++) {
      *next++ = (float)conch_qie_centre(chips[chip], code % codes);
      *next++ = (float)conch_qie_bin_size(chips[chip], code % codes);
    }
  }
  return CONCH_OK;
}

static const conch_table_field qie_fields[] = {ID_FIELD, FLOATS("offset", CALIBRATIONS),
                                               FLOATS("slope", CALIBRATIONS, CONCH_TABLE_POSITIVE)};

static void ideal_qie(const conch_hcal_ideal *ideal, float *out_row) {
  for (size_t i = 0; i < CALIBRATIONS; i++, out_row += HCAL_QIE_VALUES) {
    out_row[HCAL_OFFSET] = (float)ideal->offset[i % CONCH_QIE_RANGES];
    out_row[HCAL_SLOPE] = (float)ideal->slope[i % CONCH_QIE_RANGES];
  }
}

static conch_status build_qie(conch_table *table, conch_buffer **out_version) {
  static const float_rows rows = {
      HCAL_QIE_ROW, ideal_qie, 2, {{HCAL_OFFSET, HCAL_QIE_VALUES}, {HCAL_SLOPE, HCAL_QIE_VALUES}}};
  return build_floats(table, &rows, out_version);
}

static const conch_table_field pedestal_fields[] = {
    ID_FIELD, FLOATS("pedestal", CAPACITORS), FLOATS("width", CAPACITORS, CONCH_TABLE_NOT_NEGATIVE),
    FLOATS("effective_pedestal", CAPACITORS),
    FLOATS("effective_width", CAPACITORS, CONCH_TABLE_NOT_NEGATIVE)};

static void ideal_pedestals(const conch_hcal_ideal *ideal, float *out_row) {
  for (size_t i = 0; i < CAPACITORS; i++, out_row += HCAL_PEDESTAL_VALUES) {
    out_row[HCAL_PEDESTAL] = (float)ideal->pedestal;
    out_row[HCAL_WIDTH] = (float)ideal->width;
    out_row[HCAL_EFFECTIVE_PEDESTAL] = (float)ideal->effective_pedestal;
    out_row[HCAL_EFFECTIVE_WIDTH] = (float)ideal->effective_width;
  }
}

static conch_status build_pedestals(conch_table *table, conch_buffer **out_version) {
  static const float_rows rows = {HCAL_PEDESTAL_ROW,
                                  ideal_pedestals,
                                  HCAL_PEDESTAL_VALUES,
                                  {{HCAL_PEDESTAL, HCAL_PEDESTAL_VALUES},
                                   {HCAL_WIDTH, HCAL_PEDESTAL_VALUES},
                                   {HCAL_EFFECTIVE_PEDESTAL, HCAL_PEDESTAL_VALUES},
                                   {HCAL_EFFECTIVE_WIDTH, HCAL_PEDESTAL_VALUES}}};
  return build_floats(table, &rows, out_version);
}

static const conch_table_field gain_fields[] = {
    ID_FIELD, {"gain", CONCH_TYPE_FP32, CAPACITORS, CONCH_TABLE_NOT_NEGATIVE}};

static void ideal_gains(const conch_hcal_ideal *ideal, float *out_row) {
  for (size_t i = 0; i < CAPACITORS; i++) out_row[i] = (float)ideal->gain;
}

static conch_status build_gains(conch_table *table, conch_buffer **out_version) {
  static const float_rows rows = {CAPACITORS, ideal_gains, 1, {{0, 1}}};
  return build_floats(table, &rows, out_version);
}

static const conch_table_field response_fields[] = {
    ID_FIELD, {"response", CONCH_TYPE_FP32, CONCH_TABLE_NOT_NEGATIVE}};

static void ideal_response(const conch_hcal_ideal *ideal, float *out_row) {
  (void)ideal;
  *out_row = 1;
}

static conch_status build_responses(conch_table *table, conch_buffer **out_version) {
  static const float_rows rows = {1, ideal_response, 1, {{0, 1}}};
  return build_floats(table, &rows, out_version);
}

enum { SIPM_TYPE = FIRST_VALUE + 2 };
static const conch_table_field sensor_fields[] = {
    ID_FIELD,
    FLOATS("fc_per_photoelectron", CONCH_TABLE_POSITIVE),
    FLOATS("noise_correlation", CONCH_TABLE_FROM_TO(-1, 1)),
    {"type", CONCH_TYPE_INT32, .optional = true}};

// CMS's figures for its two sizes of SiPM.
static void set_non_linearity(int32_t type, float *row) {
  static const float linear[] = {1, 0, 0}, small[] = {1.00985f, 7.84089e-6f, 2.86282e-10f},
                     large[] = {1.00546f, 6.40239e-6f, 1.27011e-10f};
  const float *chosen = type == 3 || type == 5 ? small : type == 4 || type == 6 ? large : linear;
  memcpy(row + HCAL_NON_LINEARITY, chosen, sizeof(linear));
}

static void ideal_sensor(const conch_hcal_ideal *ideal, float *out_row) {
  out_row[HCAL_PHOTOELECTRON] = (float)ideal->fc_per_photoelectron;
  out_row[HCAL_NOISE_CORRELATION] = (float)ideal->noise_correlation;
  set_non_linearity(0, out_row);
}

static conch_status build_sensors(conch_table *table, conch_buffer **out_version) {
  static const float_rows rows = {
      HCAL_SENSOR_ROW, ideal_sensor, 2, {{HCAL_PHOTOELECTRON, 1}, {HCAL_NOISE_CORRELATION, 1}}};
  CONCH_TRY(build_floats(table, &rows, out_version));
  const uint32_t *channels;
  CONCH_TRY(find_channels(table, &channels));
  const int32_t *types = conch_table_values(table, SIPM_TYPE);
  float *qie11_rows =
      (float *)(*out_version)->host + (size_t)HCAL_QIE11 * CONCH_HCAL_CHANNELS * rows.width;
  for (size_t row = 0; types && row < table->rows; row++)
    set_non_linearity(types[row], qie11_rows + channels[row] * rows.width);
  return CONCH_OK;
}

enum { SHAPE = FIRST_VALUE, SUMMED_SLICES };
static const conch_table_field shape_fields[] = {
    ID_FIELD,
    {"shape", CONCH_TYPE_INT32, .optional = true},
    {"summed_slices", CONCH_TYPE_INT32, .optional = true,
     CONCH_TABLE_FROM_TO(1, CONCH_HCAL_MOST_SLICES)}};
static const int shapes[HCAL_SHAPES] = {CONCH_HCAL_SHAPE_HPD, CONCH_HCAL_SHAPE_SIPM_DATA,
                                        CONCH_HCAL_SHAPE_SIPM};

static bool find_first_knot(int number, uint32_t *out_knot) {
  for (uint32_t i = 0; i < HCAL_SHAPES; i++) {
    *out_knot = i * HCAL_KNOTS;
    if (shapes[i] == number) return true;
  }
  return false;
}

static void fill_knots(float *next) {
  for (size_t i = 0; i < HCAL_SHAPES; i++) {
    conch_hcal_shape shape;
    conch_hcal_shape_init(shapes[i], &shape);
    for (int delay = HCAL_FIRST_KNOT; delay < HCAL_FIRST_KNOT + HCAL_KNOTS; delay++) {
      for (int slice = -1; slice < HCAL_PULSE_SLICES - 1; slice++) {
        double share = conch_hcal_share(&shape, delay, slice);
        *next++ = (float)share;
        *next++ = (float)(conch_hcal_share(&shape, delay + 1, slice) - share);
      }
    }
  }
}

static conch_status set_shapes(const conch_table *table, const uint32_t *channels, size_t chip,
                               hcal_pulse_shapes *version) {
  enum { IDEAL_SLICES = 2 };
  uint32_t *first_knots = version->first_knot + chip * CONCH_HCAL_CHANNELS;
  int32_t *summed = version->summed_slices + chip * CONCH_HCAL_CHANNELS;
  for (size_t channel = 0; channel < CONCH_HCAL_CHANNELS; channel++) {
    find_first_knot(conch_hcal_ideal_of(chips[chip]).shape, &first_knots[channel]);
    summed[channel] = IDEAL_SLICES;
  }
  const int32_t *numbers = conch_table_values(table, SHAPE);
  conch_table_scatter(table, SUMMED_SLICES, channels, 1, 1, summed);
  for (size_t row = 0; numbers && row < table->rows; row++) {
    if (!find_first_knot(numbers[row], &first_knots[channels[row]]))
      return conch_table_fail(table, row, SHAPE, "the shape must be 105, 207 or 208");
  }
  return CONCH_OK;
}

static conch_status build_shapes(conch_table *table, conch_buffer **out_version) {
  hcal_pulse_shapes *version = conch_record_version_create(sizeof(*version), out_version);
  if (!version) return conch_out_of_memory();
  const uint32_t *channels;
  CONCH_TRY(find_channels(table, &channels));
  fill_knots(version->knots);
  for (size_t chip = 0; chip < HCAL_CHIPS; chip++)
    CONCH_TRY(set_shapes(table, channels, chip, version));
  return CONCH_OK;
}

static const conch_table_field status_fields[] = {ID_FIELD, {"status", CONCH_TYPE_UINT32}};

static conch_status build_statuses(conch_table *table, conch_buffer **out_version) {
  void *version = conch_record_version_create(CONCH_HCAL_CHANNELS * sizeof(uint32_t), out_version);
  if (!version) return conch_out_of_memory();
  const uint32_t *channels;
  CONCH_TRY(find_channels(table, &channels));
  conch_table_scatter(table, FIRST_VALUE, channels, 1, 1, version);
  return CONCH_OK;
}

#define RECORD(name, fields, build) \
  { name, fields, CONCH_COUNT_OF(fields), build }

const conch_record conch_hcal_records[CONCH_HCAL_RECORDS] = {
    [CONCH_HCAL_CHIPS] = RECORD("chips", chip_fields, build_chips),
    [CONCH_HCAL_QIE] = RECORD("qie", qie_fields, build_qie),
    [CONCH_HCAL_PEDESTALS] = RECORD("pedestals", pedestal_fields, build_pedestals),
    [CONCH_HCAL_GAINS] = RECORD("gains", gain_fields, build_gains),
    [CONCH_HCAL_RESPONSES] = RECORD("responses", response_fields, build_responses),
    [CONCH_HCAL_SENSORS] = RECORD("sensors", sensor_fields, build_sensors),
    [CONCH_HCAL_PULSE_SHAPES] = RECORD("pulse_shapes", shape_fields, build_shapes),
    [CONCH_HCAL_STATUSES] = RECORD("channel_status", status_fields, build_statuses),
};
