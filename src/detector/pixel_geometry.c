#include "detector/pixel_geometry.h"

#include <math.h>
#include <stdbool.h>

#include "device/dialect/math.h"

#define DEGREE (M_PI / 180)
#define MICRON 1e-4

const uint16_t conch_pixel_layer_starts[CONCH_PIXEL_LAYERS + 1] = {
    0, 96, 320, 672, 1184, 1296, 1408, 1520, 1632, 1744, CONCH_PIXEL_MODULES};

int conch_pixel_layer_of(int module) {
  int layer = 0;
  while (module >= conch_pixel_layer_starts[layer + 1]) layer++;
  return layer;
}

void conch_pixel_find_origin(conch_pixel_module *module) {
  for (int axis = 0; axis < 3; axis++) {
    double along = 0;
    for (int i = 0; i < 3; i++) along -= (double)module->axes[axis][i] * module->centre[i];
    module->origin[axis] = (float)along;
  }
}

// A module as seen from its own azimuth: vectors are along (radius, azimuth, z).
typedef struct placement {
  double azimuth, radius, z;
  double axes[3][3];
  double lorentz_width[2];
  // In microns: what holds 68% of the simulator's hits above 0.9 GeV, for several pixels and for
  // one. A big pixel is twice as wide.
  double errors[2][3];
} placement;

// To a multiple of 2^-24, so that a sine or cosine that should be 0 is exactly that.
static float rounded(double value) {
  return (float)(rint(value * 0x1p24) * 0x1p-24);
}

static void turn_to_azimuth(const double vector[3], double azimuth, float out_global[3]) {
  out_global[0] = rounded(vector[0] * cos_f64(azimuth) - vector[1] * sin_f64(azimuth));
  out_global[1] = rounded(vector[0] * sin_f64(azimuth) + vector[1] * cos_f64(azimuth));
  out_global[2] = rounded(vector[2]);
}

static conch_pixel_module place(const placement *at) {
  conch_pixel_module module;
  turn_to_azimuth((double[]){at->radius, 0, at->z}, at->azimuth, module.centre);
  for (int i = 0; i < 3; i++) turn_to_azimuth(at->axes[i], at->azimuth, module.axes[i]);
  for (int axis = 0; axis < 2; axis++) {
    module.lorentz_width[axis] = rounded(at->lorentz_width[axis]);
    for (int i = 0; i < 3; i++) module.errors[axis][i] = (float)(at->errors[axis][i] * MICRON);
  }
  conch_pixel_find_origin(&module);
  return module;
}

static conch_pixel_module barrel_module(int layer, int index) {
  static const struct barrel {
    int ladders;
    int far_ladder;  // it and the one opposite stand further out, where the half shells meet
    double first_azimuth;
    double radii[2];  // of even and odd ladders
    double far_radius;
    double lorentz_width;
  } barrels[CONCH_PIXEL_BARREL_LAYERS] = {
      {12, 2, 15.917, {3.056, 2.739}, 3.276, -71},
      {28, 6, 7.372, {6.935, 6.578}, 7.205, -85},
      {44, 10, 3.973, {11.037, 10.708}, 11.307, -98},
      {64, 15, 2.759, {15.815, 16.146}, 16.416, -109},
  };
  const struct barrel *barrel = &barrels[layer];
  int ladder = index / CONCH_PIXEL_LADDER_MODULES;
  double radius = barrel->radii[ladder % 2];
  double outwards = radius > barrel->radii[1 - ladder % 2] ? 1 : -1;
  bool far = ladder % (barrel->ladders / 2) == barrel->far_ladder;
  return place(&(placement){
      .azimuth = (barrel->first_azimuth + 360.0 * ladder / barrel->ladders) * DEGREE,
      .radius = far ? barrel->far_radius : radius,
      .z = 6.7 * (index % CONCH_PIXEL_LADDER_MODULES - 3.5),
      .axes = {{0, -outwards, 0}, {0, 0, -1}, {outwards, 0, 0}},
      .lorentz_width = {barrel->lorentz_width * MICRON, 0},
      .errors = {{7, 17, 34}, {19, 33, 66}},
  });
}

// A blade carries a module on each face, side by side with a small overlap. Blades are turned like
// a turbine's, and climb in z through each quarter of a ring.
static conch_pixel_module disk_module(int disk, int index) {
  static const struct ring {
    int blades;
    double radius, nearest_z, farthest_z, lean;
  } inner = {22, 7.8, 31.9, 34.2, 10}, outer = {34, 12.79, 29.8, 32.2, 0};
  static const double shifts[] = {0, 7.5, 17};
  static const double turn = 20 * DEGREE, face_gap = 0.2, lorentz_width = 80 * MICRON;

  int face_modules = inner.blades + outer.blades;
  int face = index / face_modules, blade = index % face_modules;
  const struct ring *ring = blade < inner.blades ? &inner : &outer;
  if (ring == &outer) blade -= inner.blades;
  int steps = (ring->blades / 2 + 1) / 2;
  double climb = (double)(blade % (ring->blades / 2) % steps) / (steps - 1);
  double z = ring->nearest_z + climb * (ring->farthest_z - ring->nearest_z - face_gap) +
             face * face_gap + shifts[disk % 3];

  // Local z points away from the blade; the disks at -z mirror those at +z.
  double end = disk < 3 ? 1 : -1, side = face ? -1 : 1, lean = ring->lean * DEGREE;
  double across[3] = {-sin_f64(turn) * sin_f64(lean), -cos_f64(turn),
                      sin_f64(turn) * cos_f64(lean)};
  double normal[3] = {-cos_f64(turn) * sin_f64(lean), sin_f64(turn), cos_f64(turn) * cos_f64(lean)};
  placement at = {
      .azimuth = (blade + side / 4) * 2 * M_PI / ring->blades,
      .radius = ring->radius,
      .z = end * z,
      .axes = {{side * end * across[0], side * end * across[1], side * across[2]},
               {cos_f64(lean), 0, end * sin_f64(lean)},
               {side * normal[0], side * normal[1], side * end * normal[2]}},
      .errors = {{7, 8, 16}, {11, 15, 30}},
  };
  // Charge drifts across the part of the field that lies in the sensor's plane.
  at.lorentz_width[0] = lorentz_width * at.axes[1][2];
  at.lorentz_width[1] = -lorentz_width * at.axes[0][2];
  return place(&at);
}

void conch_pixel_place_modules(conch_pixel_module modules[CONCH_PIXEL_MODULES]) {
  for (int module = 0; module < CONCH_PIXEL_MODULES; module++) {
    int layer = conch_pixel_layer_of(module), index = module - conch_pixel_layer_starts[layer];
    modules[module] = layer < CONCH_PIXEL_BARREL_LAYERS
                          ? barrel_module(layer, index)
                          : disk_module(layer - CONCH_PIXEL_BARREL_LAYERS, index);
  }
}
