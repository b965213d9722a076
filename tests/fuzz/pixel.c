// Any bytes, as one event of pixel raw data through the whole chain.
#include "backends/pixel/rig.h"
#include "fuzz/targets.h"

enum { MODULE, COLUMN, ROW, CHARGE, HIT, HIT_CHARGE, TRACK_HITS, REPEATS };
static const char *const outputs[] = {
    "PixelDigi_module", "PixelDigi_col", "PixelDigi_row",      "PixelDigi_charge", "PixelDigi_hit",
    "PixelHit_charge",  "Track_hits",    "Event_pixelRepeats", "Vertex_z",         NULL};

static void check_digis(const conch_column *columns, size_t event_size) {
  const uint16_t *modules = columns[MODULE].data, *rows = columns[ROW].data;
  const uint16_t *cols = columns[COLUMN].data;
  int64_t count = columns[MODULE].shape[1], last = -1;
  CHECK(count + *(const uint32_t *)columns[REPEATS].data <= (int64_t)event_size / 4);
  for (int64_t i = 0; i < count; i++) {
    int64_t place = (modules[i] * 416 + cols[i]) * 160 + rows[i];
    CHECK(modules[i] < 1856 && cols[i] < 416 && rows[i] < 160 && place > last);
    last = place;
  }
}

static void check_hits(const conch_column *columns) {
  const uint32_t *charges = columns[CHARGE].data, *hit_charges = columns[HIT_CHARGE].data;
  const int32_t *hits = columns[HIT].data, *track_hits = columns[TRACK_HITS].data;
  int64_t count = 0, balance = 0;
  for (int64_t i = 0; i < columns[HIT].shape[1]; i++) {
    CHECK(hits[i] >= -1 && hits[i] <= count);  // hits are numbered by their first digis
    count += hits[i] == count;
    if (hits[i] >= 0) balance += charges[i];
  }
  CHECK(count == columns[HIT_CHARGE].shape[1]);
  for (int64_t i = 0; i < count; i++) balance -= hit_charges[i];
  CHECK(balance == 0);
  for (size_t i = 0; i < columns[TRACK_HITS].size / sizeof(*track_hits); i++)
    CHECK(track_hits[i] >= -1 && track_hits[i] < count);
}

void fuzz_pixel(conch_text input) {
  static rig pixel;
  if (!pixel.model) CHECK(rig_open(&pixel) == CONCH_OK);
  conch_response *response;
  CHECK(rig_run(&pixel, input.data, input.size, outputs, &response) == CONCH_OK);
  check_digis(response->outputs, input.size);
  check_hits(response->outputs);
  conch_response_free(response);
}
