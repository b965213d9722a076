#include "backends/ecal/records.h"

#include "backends/ecal/layout.h"
#include "detector/ecal_readout.h"

// Far beyond any real value, and small enough that a product of a few is finite.
#define LARGEST_VALUE 1e6

enum { KEY, FIRST_VALUE };

// A version in the making, with the channel that each row of its table names.
typedef struct draft {
  void *values;
  const uint32_t *channels;
} draft;

static conch_status begin(conch_table *table, int32_t (*index_of)(uint32_t), size_t channels,
                          size_t size, conch_buffer **out_version, draft *out_draft) {
  CONCH_TRY(conch_table_find_channels(table, KEY, index_of, channels, &out_draft->channels));
  out_draft->values = conch_record_version_create(size, out_version);
  return out_draft->values ? CONCH_OK : conch_out_of_memory();
}

static conch_status begin_crystals(conch_table *table, size_t size, conch_buffer **out_version,
                                   draft *out_draft) {
  return begin(table, conch_ecal_crystal, CONCH_ECAL_CRYSTALS, size, out_version, out_draft);
}

// Sets a float for each crystal: its part's, unless the table's field gives one.
static void fill_crystals(const conch_table *table, size_t field, const draft *made, float barrel,
                          float endcap, float *array) {
  for (size_t i = 0; i < CONCH_ECAL_CRYSTALS; i++)
    array[i] = i < CONCH_ECAL_BARREL_CRYSTALS ? barrel : endcap;
  conch_table_scatter(table, field, made->channels, 1, 0, array);
}

#define IDEAL(member) \
  conch_ecal_ideal[CONCH_ECAL_BARREL].member, conch_ecal_ideal[CONCH_ECAL_ENDCAP].member

static conch_status build_pedestals(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin_crystals(table, sizeof(ecal_pedestals), out_version, &made));
  ecal_pedestals *pedestals = made.values;
  for (size_t gain = 0; gain < CONCH_ECAL_GAINS; gain++) {
    size_t mean = FIRST_VALUE + gain, rms = mean + CONCH_ECAL_GAINS;
    fill_crystals(table, mean, &made, IDEAL(pedestal), pedestals->mean[gain]);
    fill_crystals(table, rms, &made, IDEAL(rms[gain]), pedestals->rms[gain]);
  }
  return CONCH_OK;
}

static conch_status build_gains(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin_crystals(table, sizeof(ecal_gains), out_version, &made));
  ecal_gains *gains = made.values;
  for (size_t i = 0; i < CONCH_ECAL_CRYSTALS; i++) gains->factor[0][i] = 1;
  for (size_t gain = 1; gain < CONCH_ECAL_GAINS; gain++) {
    float ideal = conch_ecal_ideal->gain[gain] / conch_ecal_ideal->gain[gain - 1];
    fill_crystals(table, gain, &made, ideal, ideal, gains->factor[gain]);
    for (size_t i = 0; i < CONCH_ECAL_CRYSTALS; i++)
      gains->factor[gain][i] *= gains->factor[gain - 1][i];
  }
  return CONCH_OK;
}

// The first two rows are left for the parts' ideal ones.
static conch_status build_rows(conch_table *table, conch_buffer **out_version, float **out_rows) {
  size_t width = table->fields[FIRST_VALUE].width, row_size = width * sizeof(float);
  draft made;
  CONCH_TRY(begin_crystals(table,
                           ECAL_PULSE_ROWS_START + (CONCH_ECAL_PARTS + table->rows) * row_size,
                           out_version, &made));
  uint32_t *places = made.values;
  *out_rows = (float *)(places + CONCH_ECAL_CRYSTALS);
  for (int32_t i = 0; i < CONCH_ECAL_CRYSTALS; i++) places[i] = conch_ecal_part_of(i) * width;
  for (size_t row = 0; row < table->rows; row++)
    places[made.channels[row]] = (CONCH_ECAL_PARTS + row) * width;
  const float *given = conch_table_values(table, FIRST_VALUE);
  if (given) memcpy(*out_rows + CONCH_ECAL_PARTS * width, given, table->rows * row_size);
  return CONCH_OK;
}

static conch_status build_shapes(conch_table *table, conch_buffer **out_version) {
  float *row;
  CONCH_TRY(build_rows(table, out_version, &row));
  for (int part = 0; part < CONCH_ECAL_PARTS; part++, row += CONCH_ECAL_TEMPLATE_SAMPLES)
    memcpy(row, conch_ecal_ideal[part].pulse, sizeof(conch_ecal_ideal->pulse));
  return CONCH_OK;
}

static conch_status build_covariances(conch_table *table, conch_buffer **out_version) {
  float *next;
  CONCH_TRY(build_rows(table, out_version, &next));
  for (int part = 0; part < CONCH_ECAL_PARTS; part++) {
    for (int i = 0; i < CONCH_ECAL_TEMPLATE_SAMPLES; i++) {
      for (int j = 0; j <= i; j++) *next++ = conch_ecal_ideal[part].pulse_covariance[i][j];
    }
  }
  return CONCH_OK;
}

static conch_status build_noise(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin(table, NULL, CONCH_ECAL_PARTS, sizeof(ecal_noise), out_version, &made));
  ecal_noise *noise = made.values;
  for (int part = 0; part < CONCH_ECAL_PARTS; part++) {
    memcpy(noise->correlation[part], conch_ecal_ideal[part].noise_correlation,
           sizeof(noise->correlation[part]));
  }
  for (size_t gain = 0; gain < CONCH_ECAL_GAINS; gain++) {
    conch_table_scatter(table, FIRST_VALUE + gain, made.channels,
                        sizeof(noise->correlation[0]) / sizeof(float), 1,
                        (float *)noise + gain * CONCH_ECAL_SAMPLES);
  }
  return CONCH_OK;
}

static conch_status build_mask(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin(table, NULL, CONCH_ECAL_PARTS, sizeof(ecal_sample_mask), out_version, &made));
  ecal_sample_mask *mask = made.values;
  *mask = (ecal_sample_mask){{UINT32_MAX, UINT32_MAX}};
  const uint8_t *used = conch_table_values(table, FIRST_VALUE);
  for (size_t i = 0; i < table->rows * CONCH_ECAL_SAMPLES; i++) {
    size_t row = i / CONCH_ECAL_SAMPLES;
    if (!used[i]) mask->used[made.channels[row]] &= ~(1U << i % CONCH_ECAL_SAMPLES);
  }
  return CONCH_OK;
}

static conch_status build_bias(conch_table *table, conch_buffer **out_version) {
  ecal_time_bias *bias = conch_record_version_create(sizeof(*bias), out_version);
  if (!bias) return conch_out_of_memory();
  const uint32_t *parts = conch_table_values(table, KEY);
  const float *amplitudes = conch_table_values(table, FIRST_VALUE);
  const float *shifts = conch_table_values(table, FIRST_VALUE + 1);
  for (size_t row = 0; row < table->rows; row++) {
    uint32_t part = parts[row];
    uint32_t point = bias->count[part]++;
    if (point == ECAL_MOST_BIAS_POINTS)
      return conch_table_fail(table, row, KEY, "a part has at most %d points",
                              ECAL_MOST_BIAS_POINTS);
    if (point && amplitudes[row] <= bias->amplitude[part][point - 1])
      return conch_table_fail(table, row, FIRST_VALUE, "a part's amplitudes must rise");
    bias->amplitude[part][point] = amplitudes[row];
    bias->shift[part][point] = shifts[row];
  }
  return CONCH_OK;
}

// An array for each field.
static conch_status build_by_crystal(conch_table *table, float ideal, conch_buffer **out_version) {
  size_t arrays = table->field_count - FIRST_VALUE;
  draft made;
  CONCH_TRY(
      begin_crystals(table, arrays * CONCH_ECAL_CRYSTALS * sizeof(float), out_version, &made));
  for (size_t i = 0; i < arrays; i++) {
    fill_crystals(table, FIRST_VALUE + i, &made, ideal, ideal,
                  (float *)made.values + i * CONCH_ECAL_CRYSTALS);
  }
  return CONCH_OK;
}

static conch_status build_zeros(conch_table *table, conch_buffer **out_version) {
  return build_by_crystal(table, 0, out_version);
}

static conch_status build_ones(conch_table *table, conch_buffer **out_version) {
  return build_by_crystal(table, 1, out_version);
}

static conch_status build_by_part(conch_table *table, float barrel, float endcap,
                                  conch_buffer **out_version) {
  const float ideal[CONCH_ECAL_PARTS] = {barrel, endcap};
  draft made;
  CONCH_TRY(begin(table, NULL, CONCH_ECAL_PARTS, sizeof(ideal), out_version, &made));
  conch_table_scatter(table, FIRST_VALUE, made.channels, 1, 0,
                      memcpy(made.values, ideal, sizeof(ideal)));
  return CONCH_OK;
}

static conch_status build_offsets(conch_table *table, conch_buffer **out_version) {
  return build_by_part(table, 0, 0, out_version);
}

static conch_status build_scale(conch_table *table, conch_buffer **out_version) {
  return build_by_part(table, IDEAL(adc_to_gev), out_version);
}

static conch_status build_tp_scale(conch_table *table, conch_buffer **out_version) {
  float saturation = CONCH_ECAL_IDEAL_TP_STEP * CONCH_ECAL_TP_TABLE_SIZE;
  return build_by_part(table, saturation, saturation, out_version);
}

static int32_t region_index(uint32_t region) {
  return (int32_t)(region - 1);
}

// The ideal times only have to differ: they go with values that do not change.
static conch_status build_times(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin(table, region_index, CONCH_ECAL_LASER_REGIONS, sizeof(ecal_laser_times),
                  out_version, &made));
  if (table->path && table->rows != CONCH_ECAL_LASER_REGIONS) {
    return conch_invalid("%s: it has %zu of the %d regions", table->path, table->rows,
                         CONCH_ECAL_LASER_REGIONS);
  }
  ecal_laser_times *times = made.values;
  for (size_t point = 0; point < ECAL_LASER_POINTS; point++) {
    for (size_t region = 0; region < CONCH_ECAL_LASER_REGIONS; region++)
      times->time[point][region] = point;
    conch_table_scatter(table, FIRST_VALUE + point, made.channels, 1, 0, times->time[point]);
  }
  return CONCH_OK;
}

static conch_status build_status(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin_crystals(table, sizeof(ecal_channel_status), out_version, &made));
  ecal_channel_status *status = made.values;
  conch_table_scatter(table, FIRST_VALUE, made.channels, 1, 0, status->word);
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    if (CONCH_ECAL_DEAD_CODES >> (status->word[crystal] & CONCH_ECAL_STATUS_CODE_MASK) & 1)
      status->has_dead[conch_ecal_unit_of(crystal)] = 1;
  }
  return CONCH_OK;
}

static conch_status build_tp_tables(conch_table *table, conch_buffer **out_version) {
  draft made;
  CONCH_TRY(begin(table, conch_ecal_tower, CONCH_ECAL_TOWERS, sizeof(ecal_tp_tables), out_version,
                  &made));
  ecal_tp_tables *tables = made.values;
  for (size_t tower = 0; tower < CONCH_ECAL_TOWERS; tower++) {
    for (int value = 0; value <= CONCH_ECAL_TP_ET_MAX; value++)
      tables->entry[tower][value] = (uint16_t)value;
  }
  const uint16_t *given = conch_table_values(table, FIRST_VALUE);
  for (size_t row = 0; row < table->rows; row++, given += CONCH_ECAL_TP_TABLE_SIZE) {
    uint16_t *entry = memset(tables->entry[made.channels[row]], 0, sizeof(tables->entry[0]));
    for (int i = CONCH_ECAL_TP_TABLE_SIZE; i-- > 0;)
      entry[given[i] & CONCH_ECAL_TP_ET_MAX] = (uint16_t)i;
  }
  return CONCH_OK;
}

// clang-format off
#define FIELDS(...) (const conch_table_field[]){__VA_ARGS__}, \
                    CONCH_COUNT_OF(((const conch_table_field[]){__VA_ARGS__}))
#define NUMBER(name) {name, CONCH_TYPE_UINT32}
#define REAL(name) REALS(name, 0)
#define REALS(name, count) \
    {name, CONCH_TYPE_FP32, count, CONCH_TABLE_FROM_TO(-LARGEST_VALUE, LARGEST_VALUE)}
#define MAGNITUDE(name) {name, CONCH_TYPE_FP32, CONCH_TABLE_FROM_TO(0, LARGEST_VALUE)}
#define TIMES FIELDS(NUMBER("region"), {"t1", CONCH_TYPE_UINT64}, {"t2", CONCH_TYPE_UINT64}, \
                     {"t3", CONCH_TYPE_UINT64})

const conch_record conch_ecal_records[ECAL_RECORDS] = {
    [ECAL_GEOMETRY] = {"geometry",
        FIELDS(NUMBER("id"),
               {"eta", CONCH_TYPE_FP32, .optional = true, CONCH_TABLE_FROM_TO(-10, 10)},
               {"tower", CONCH_TYPE_UINT32, .optional = true},
               {"laser_region", CONCH_TYPE_UINT32, .optional = true,
                CONCH_TABLE_FROM_TO(1, CONCH_ECAL_LASER_REGIONS)}),
        conch_ecal_build_geometry},
    [ECAL_PEDESTALS] = {"pedestals",
        FIELDS(NUMBER("id"), REAL("mean_x12"), REAL("mean_x6"), REAL("mean_x1"),
               MAGNITUDE("rms_x12"), MAGNITUDE("rms_x6"), MAGNITUDE("rms_x1")),
        build_pedestals},
    [ECAL_GAIN_RATIOS] = {"gain_ratios",
        FIELDS(NUMBER("id"), MAGNITUDE("x12_over_x6"), MAGNITUDE("x6_over_x1")), build_gains},
    [ECAL_PULSE_SHAPES] = {"pulse_shapes",
        FIELDS(NUMBER("id"), REALS("sample", CONCH_ECAL_TEMPLATE_SAMPLES)), build_shapes},
    [ECAL_PULSE_COVARIANCES] = {"pulse_covariances",
        FIELDS(NUMBER("id"), REALS("covariance", ECAL_COVARIANCE_VALUES)), build_covariances},
    [ECAL_NOISE_CORRELATIONS] = {"noise_correlations",
        FIELDS(NUMBER("part"), REALS("x12_", CONCH_ECAL_SAMPLES), REALS("x6_", CONCH_ECAL_SAMPLES),
               REALS("x1_", CONCH_ECAL_SAMPLES)),
        build_noise},
    [ECAL_SAMPLE_MASK] = {"sample_mask",
        FIELDS(NUMBER("part"),
               {"used", CONCH_TYPE_UINT8, CONCH_ECAL_SAMPLES, CONCH_TABLE_FROM_TO(0, 1)}),
        build_mask},
    [ECAL_TIME_BIAS] = {"time_bias",
        FIELDS({"part", CONCH_TYPE_UINT32, CONCH_TABLE_FROM_TO(0, CONCH_ECAL_PARTS - 1)},
               REAL("amplitude"), REAL("shift")),
        build_bias},
    [ECAL_TIME_CALIBRATION] = {"time_calibration", FIELDS(NUMBER("id"), REAL("time")), build_zeros},
    [ECAL_TIME_OFFSET] = {"time_offset", FIELDS(NUMBER("part"), REAL("time")), build_offsets},
    [ECAL_INTERCALIBRATION] = {"intercalibration", FIELDS(NUMBER("id"), REAL("factor")), build_ones},
    [ECAL_ADC_TO_GEV] = {"adc_to_gev", FIELDS(NUMBER("part"), REAL("factor")), build_scale},
    [ECAL_LASER] = {"laser",
        FIELDS(NUMBER("id"), REAL("p1"), REAL("p2"), REAL("p3")), build_ones, .by_time = true},
    [ECAL_LASER_TIMES] = {"laser_times", TIMES, build_times, .by_time = true},
    [ECAL_LINEAR] = {"linear",
        FIELDS(NUMBER("id"), REAL("l1"), REAL("l2"), REAL("l3")), build_ones, .by_time = true},
    [ECAL_LINEAR_TIMES] = {"linear_times", TIMES, build_times, .by_time = true},
    [ECAL_LASER_REFERENCE] = {"laser_reference", FIELDS(NUMBER("id"), REAL("reference")), build_ones},
    [ECAL_LASER_ALPHA] = {"laser_alpha", FIELDS(NUMBER("id"), REAL("alpha")), build_ones},
    [ECAL_CHANNEL_STATUS] = {"channel_status",
        FIELDS(NUMBER("id"), {"status", CONCH_TYPE_UINT16}), build_status},
    [ECAL_TP_SCALE] = {"tp_scale", FIELDS(NUMBER("part"), REAL("saturation")), build_tp_scale},
    [ECAL_TP_TABLES] = {"tp_tables",
        FIELDS(NUMBER("tower"), {"entry", CONCH_TYPE_UINT16, CONCH_ECAL_TP_TABLE_SIZE}),
        build_tp_tables},
};
// clang-format on
