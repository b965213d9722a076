#include "backends/pixel/records.h"

#include <math.h>

#include "backends/pixel/digi.h"
#include "detector/pixel_cabling.h"

// Far beyond any detector, and small enough that no position or its square overflows.
#define LONGEST_CM 1000

#define NUMBER(name, low, high) \
  { name, CONCH_TYPE_UINT32, CONCH_TABLE_FROM_TO(low, high) }
#define LENGTH(name) \
  { name, CONCH_TYPE_FP32, .optional = true, CONCH_TABLE_FROM_TO(-LONGEST_CM, LONGEST_CM) }
#define THREE_ERRORS(name) \
  { name, CONCH_TYPE_FP32, 3, .optional = true, CONCH_TABLE_FROM_TO(1e-7, LONGEST_CM) }

// Of a UINT32 field; 0 if it is absent.
static uint32_t number_at(const conch_table *table, size_t row, size_t field) {
  const uint32_t *values = conch_table_values(table, field);
  return values ? values[row] : 0;
}

// Reads an FP32 field, unless it is absent.
static void read_lengths(const conch_table *table, size_t row, size_t field, float *out_values) {
  const float *values = conch_table_values(table, field);
  size_t width = CONCH_MAX(table->fields[field].width, 1);
  for (size_t i = 0; values && i < width; i++) out_values[i] = values[row * width + i];
}

enum { MODULE, LAYER, CENTRE = 3, AXES = 6, WIDTHS = 15, ERRORS = 17, ORIGIN = 19 };
// clang-format off
static const conch_table_field module_fields[] = {
    {"module", CONCH_TYPE_UINT32},
    {"layer", CONCH_TYPE_UINT32, .optional = true},
    {"det_id", CONCH_TYPE_UINT32, .optional = true},
    [CENTRE] = LENGTH("px"), LENGTH("py"), LENGTH("pz"),
    [AXES] = LENGTH("r11"), LENGTH("r12"), LENGTH("r13"),
             LENGTH("r21"), LENGTH("r22"), LENGTH("r23"),
             LENGTH("r31"), LENGTH("r32"), LENGTH("r33"),
    [WIDTHS] = LENGTH("width_x"), LENGTH("width_y"),
    [ERRORS] = THREE_ERRORS("err_x"), THREE_ERRORS("err_y"),
    [ORIGIN] = LENGTH("x0"), LENGTH("y0"), LENGTH("z0"),
};
// clang-format on

static bool is_orthonormal(const conch_pixel_module *module) {
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j <= i; j++) {
      const float *a = module->axes[i], *b = module->axes[j];
      if (fabsf(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] - (float)(i == j)) > 1e-3f) return false;
    }
  }
  return true;
}

static conch_status read_module(const conch_table *table, size_t row, conch_pixel_module *module) {
  for (size_t i = 0; i < 3; i++) {
    read_lengths(table, row, CENTRE + i, &module->centre[i]);
    for (size_t j = 0; j < 3; j++) read_lengths(table, row, AXES + 3 * i + j, &module->axes[i][j]);
  }
  if (!is_orthonormal(module))
    return conch_table_fail(table, row, AXES, "r11 to r33 are not a rotation");
  for (size_t i = 0; i < 2; i++) {
    read_lengths(table, row, WIDTHS + i, &module->lorentz_width[i]);
    read_lengths(table, row, ERRORS + i, module->errors[i]);
  }
  conch_pixel_find_origin(module);
  for (size_t i = 0; i < 3; i++) read_lengths(table, row, ORIGIN + i, &module->origin[i]);
  return CONCH_OK;
}

static conch_status build_modules(conch_table *table, conch_buffer **out_version) {
  conch_pixel_module *modules =
      conch_record_version_create(CONCH_PIXEL_MODULES * sizeof(*modules), out_version);
  if (!modules) return conch_out_of_memory();
  conch_pixel_place_modules(modules);
  const uint32_t *numbers, *layers = conch_table_values(table, LAYER);
  CONCH_TRY(conch_table_find_channels(table, MODULE, NULL, CONCH_PIXEL_MODULES, &numbers));
  for (size_t row = 0; row < table->rows; row++) {
    uint32_t layer = (uint32_t)conch_pixel_layer_of((int)numbers[row]);
    if (layers && layers[row] != layer)
      return conch_table_fail(table, row, LAYER, "module %u is in layer %u", numbers[row], layer);
    CONCH_TRY(read_module(table, row, &modules[numbers[row]]));
  }
  return CONCH_OK;
}

enum { FED, LINK, ROC, CABLED_MODULE, CHIP, BAD };
static const conch_table_field cabling_fields[] = {
    NUMBER("fed", CONCH_PIXEL_FIRST_FED, CONCH_PIXEL_LAST_FED),
    NUMBER("link", 1, CONCH_PIXEL_LINKS),
    NUMBER("roc", 1, CONCH_PIXEL_ROCS),
    NUMBER("module", 0, CONCH_PIXEL_MODULES - 1),
    NUMBER("chip", 0, CONCH_PIXEL_CHIPS - 1),
    {"bad", CONCH_TYPE_UINT32, .optional = true, CONCH_TABLE_FROM_TO(0, 1)},
};

static conch_status read_cabling(conch_table *table, conch_pixel_cabling *cabling) {
  bool *taken =
      CONCH_ARENA_NEW(&table->arena, bool, (size_t)CONCH_PIXEL_MODULES *CONCH_PIXEL_CHIPS);
  if (!taken) return conch_out_of_memory();
  for (size_t row = 0; row < table->rows; row++) {
    uint32_t fed = number_at(table, row, FED), link = number_at(table, row, LINK);
    uint32_t roc = number_at(table, row, ROC), module = number_at(table, row, CABLED_MODULE);
    uint32_t number = number_at(table, row, CHIP), bad = number_at(table, row, BAD);
    conch_pixel_chip *chip = &cabling->chips[fed - CONCH_PIXEL_FIRST_FED][link - 1][roc - 1];
    if (chip->connected)
      return conch_table_fail(table, row, ROC, "FED %u, link %u, roc %u comes twice", fed, link,
                              roc);
    if (taken[module * CONCH_PIXEL_CHIPS + number])
      return conch_table_fail(table, row, CHIP, "chip %u of module %u comes twice", number, module);
    taken[module * CONCH_PIXEL_CHIPS + number] = true;
    *chip = (conch_pixel_chip){(uint16_t)module, (uint8_t)number, .connected = true, .bad = bad};
  }
  return CONCH_OK;
}

static void describe_link(const conch_pixel_chip *chips, pixel_chip *out_chips) {
  bool in_use = false;
  for (int roc = 0; roc < CONCH_PIXEL_ROCS; roc++) in_use |= chips[roc].connected;
  for (int roc = 0; roc < CONCH_PIXEL_ROCS; roc++) {
    conch_pixel_chip chip = chips[roc];
    out_chips[roc] = chip.connected ? PIXEL_BAD_CHIP : in_use ? PIXEL_NO_CHIP : PIXEL_NO_LINK;
    if (!chip.connected || chip.bad) continue;
    conch_pixel_chip_frame frame = conch_pixel_chip_frame_of(chip.module, chip.number);
    out_chips[roc] = (pixel_chip)(chip.module << PIXEL_CHIP_MODULE_SHIFT |
                                  (frame.column * PIXEL_COLUMN_STEP + frame.row));
  }
}

// A table is the whole cabling, since no part of one map fits another.
static conch_status build_cabling(conch_table *table, conch_buffer **out_version) {
  pixel_chip(*links)[CONCH_PIXEL_LINKS][CONCH_PIXEL_ROCS] =
      conch_record_version_create(CONCH_PIXEL_FEDS * sizeof(*links), out_version);
  conch_pixel_cabling *cabling = CONCH_ARENA_NEW(&table->arena, conch_pixel_cabling, 1);
  if (!links || !cabling) return conch_out_of_memory();
  if (!table->path) conch_pixel_lay_cables(cabling);
  if (table->path && !table->rows)
    return conch_invalid("%s: it has no rows, but must give the whole cabling", table->path);
  CONCH_TRY(read_cabling(table, cabling));
  for (int fed = 0; fed < CONCH_PIXEL_FEDS; fed++) {
    for (int link = 0; link < CONCH_PIXEL_LINKS; link++)
      describe_link(cabling->chips[fed][link], links[fed][link]);
  }
  return CONCH_OK;
}

enum { COLUMN = 1, HALF, GAIN, PEDESTAL };
static const conch_table_field gain_fields[] = {
    NUMBER("module", 0, CONCH_PIXEL_MODULES - 1),
    NUMBER("col", 0, CONCH_PIXEL_COLUMNS - 1),
    NUMBER("half", 0, 1),
    NUMBER("gain_code", 0, UINT8_MAX),
    NUMBER("ped_code", 0, UINT8_MAX),
};

static conch_status build_gains(conch_table *table, conch_buffer **out_version) {
  size_t count = (size_t)CONCH_PIXEL_MODULES * PIXEL_GAINS_OF_MODULE;
  pixel_gain *gains = conch_record_version_create(count * sizeof(*gains), out_version);
  bool *given = CONCH_ARENA_NEW(&table->arena, bool, table->rows ? count : 1);
  if (!gains || !given) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++)
    gains[i] = CONCH_PIXEL_IDEAL_PEDESTAL_CODE << 8 | CONCH_PIXEL_IDEAL_GAIN_CODE;
  for (size_t row = 0; row < table->rows; row++) {
    uint32_t module = number_at(table, row, MODULE), column = number_at(table, row, COLUMN);
    uint32_t half = number_at(table, row, HALF);
    uint32_t place = module * PIXEL_GAINS_OF_MODULE + 2 * column + half;
    if (given[place]) {
      return conch_table_fail(table, row, HALF, "module %u, col %u, half %u comes twice", module,
                              column, half);
    }
    given[place] = true;
    gains[place] = (pixel_gain)(number_at(table, row, PEDESTAL) << 8 | number_at(table, row, GAIN));
  }
  return CONCH_OK;
}

static const conch_table_field beam_spot_fields[] = {LENGTH("x"), LENGTH("y"), LENGTH("z")};

static conch_status build_beam_spot(conch_table *table, conch_buffer **out_version) {
  pixel_beam_spot *spot = conch_record_version_create(sizeof(*spot), out_version);
  if (!spot) return conch_out_of_memory();
  if (table->rows > 1) return conch_table_fail(table, 1, 0, "a beam spot has only one row");
  if (!table->rows) return CONCH_OK;
  read_lengths(table, 0, 0, &spot->x);
  read_lengths(table, 0, 1, &spot->y);
  read_lengths(table, 0, 2, &spot->z);
  return CONCH_OK;
}

const conch_record conch_pixel_records[CONCH_PIXEL_RECORDS] = {
    {"modules", module_fields, CONCH_COUNT_OF(module_fields), build_modules},
    {"cabling", cabling_fields, CONCH_COUNT_OF(cabling_fields), build_cabling},
    {"gains", gain_fields, CONCH_COUNT_OF(gain_fields), build_gains},
    {"beam_spot", beam_spot_fields, CONCH_COUNT_OF(beam_spot_fields), build_beam_spot},
};
