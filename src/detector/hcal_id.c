#include "detector/hcal_id.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { PHI_BINS = 72, FIRST_WIDE_RING = 21, LAST_EVEN_RING = 20 };

// Of an id: the bits that hold any existing iphi, and those that are always set.
#define PHI_BITS 0x7Fu
#define FIXED_BITS 0x41000000u

static struct {
  uint32_t ids[CONCH_HCAL_CHANNELS];
  uint16_t row_ends[1 << 12];  // one past the index of the row's last channel; 0 if it has none
} channels;
static pthread_once_t channels_once = PTHREAD_ONCE_INIT;

static uint32_t row_of(uint32_t id) {
  return (id >> 25 & 3) << 10 | (id >> 19 & 31) << 5 | (id >> 10 & 31);
}

static bool row_exists(conch_hcal_part part, int ring, int depth) {
  if (part == CONCH_HCAL_BARREL) return ring <= 16 && depth <= (ring == 16 ? 3 : 4);
  if (ring <= 16) return ring == 16 && depth == 4;
  if (ring == 17) return depth == 2 || depth == 3;
  return depth <= (ring == 18 ? 5 : ring <= 25 ? 6 : ring <= 28 ? 7 : 3);
}

static int phi_step(int ring) {
  return ring >= FIRST_WIDE_RING ? 2 : 1;
}

static void list_channels(void) {
  uint16_t count = 0;
  for (conch_hcal_part part = CONCH_HCAL_BARREL; part <= CONCH_HCAL_ENDCAP; part++)
    for (int depth = 1; depth <= CONCH_HCAL_DEPTHS; depth++)
      for (int side = -1; side <= 1; side += 2)
        for (int ring = 1; ring <= CONCH_HCAL_RINGS; ring++) {
          if (!row_exists(part, ring, depth)) continue;
          uint32_t row = conch_hcal_id((conch_hcal_cell){part, side * ring, 0, depth});
          for (int iphi = 1; iphi <= PHI_BINS; iphi += phi_step(ring))
            channels.ids[count++] = row | (uint32_t)iphi;
          channels.row_ends[row_of(row)] = count;
        }
}

uint32_t conch_hcal_id(conch_hcal_cell cell) {
  return FIXED_BITS | (uint32_t)cell.part << 25 | (uint32_t)cell.depth << 20 |
         (uint32_t)(cell.ieta > 0) << 19 | (uint32_t)abs(cell.ieta) << 10 | (uint32_t)cell.iphi;
}

conch_hcal_cell conch_hcal_cell_of(uint32_t id) {
  int ring = (int)(id >> 10 & 0x1FF);
  return (conch_hcal_cell){.part = (conch_hcal_part)(id >> 25 & 7),
                           .ieta = id >> 19 & 1 ? ring : -ring,
                           .iphi = (int)(id & 0x3FF),
                           .depth = (int)(id >> 20 & 15)};
}

const uint32_t *conch_hcal_ids(void) {
  pthread_once(&channels_once, list_channels);
  return channels.ids;
}

int32_t conch_hcal_index(uint32_t id) {
  const uint32_t *ids = conch_hcal_ids();
  // Rows end at iphi 72, or 71 if wide. Whatever is wrong with the id, the comparison finds it.
  uint32_t from_end = (PHI_BINS - (id & PHI_BITS)) >> ((id >> 10 & 31) >= FIRST_WIDE_RING);
  uint32_t index = channels.row_ends[row_of(id)] - 1 - from_end;
  return index < CONCH_HCAL_CHANNELS && ids[index] == id ? (int32_t)index : -1;
}

static double outer_edge(int ring) {
  static const double forward[] = {1.830, 1.930, 2.043, 2.172, 2.322, 2.500, 2.650, 2.868, 3.000};
  return ring <= LAST_EVEN_RING ? 0.087 * ring : forward[ring - LAST_EVEN_RING - 1];
}

double conch_hcal_eta(uint32_t id) {
  int ieta = conch_hcal_cell_of(id).ieta;
  return copysign((outer_edge(abs(ieta) - 1) + outer_edge(abs(ieta))) / 2, ieta);
}

double conch_hcal_phi(uint32_t id) {
  conch_hcal_cell cell = conch_hcal_cell_of(id);
  double phi = (cell.iphi - 1 + phi_step(abs(cell.ieta)) / 2.0) * (2 * M_PI / PHI_BINS);
  return phi > M_PI ? phi - 2 * M_PI : phi;
}

int conch_hcal_tower_at(double eta, double phi, uint32_t out_ids[CONCH_HCAL_DEPTHS]) {
  if (!(fabs(eta) < outer_edge(CONCH_HCAL_RINGS)) || !isfinite(phi)) return 0;
  int ring = 1;
  while (fabs(eta) >= outer_edge(ring)) ring++;
  double turns = phi / (2 * M_PI);
  int bin = (int)((turns - floor(turns)) * PHI_BINS) % PHI_BINS;
  int iphi = bin - bin % phi_step(ring) + 1;

  int count = 0;
  for (conch_hcal_part part = CONCH_HCAL_BARREL; part <= CONCH_HCAL_ENDCAP; part++)
    for (int depth = 1; depth <= CONCH_HCAL_DEPTHS; depth++)
      if (row_exists(part, ring, depth))
        out_ids[count++] =
            conch_hcal_id((conch_hcal_cell){part, eta < 0 ? -ring : ring, iphi, depth});
  return count;
}
