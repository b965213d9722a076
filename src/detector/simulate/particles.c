#include "detector/simulate/particles.h"

#include <math.h>

#include "detector/simulate/random.h"
#include "device/dialect/math.h"

enum { SIGNAL_PIONS = 60, MOST_IN_JET = 64 };
#define PI ((float)M_PI)

// What a soft collision makes: a geometric number of each kind, with pT from a gamma distribution
// of shape 2.
static const struct {
  int32_t pdg_id;
  float mean_count, pt_scale;
} soft_kinds[] = {
    {CONCH_PDG_PION, 64, 0.28f}, {CONCH_PDG_PHOTON, 32, 0.14f}, {CONCH_PDG_NEUTRAL_KAON, 5, 0.35f}};
#define LEAST_SOFT_PT 0.1f

typedef struct generator {
  conch_random random;
  conch_particles *out;
  int32_t collision;
} generator;

static conch_particle make_particle(generator *self, int32_t pdg_id, float pt, float eta,
                                    float phi) {
  conch_particle made = {pt, eta, phi, .pdg_id = pdg_id, .collision = self->collision};
  if (abs_f32(phi) > PI) made.phi -= with_sign_f32(2 * PI, phi);
  made.mass = pdg_id == CONCH_PDG_PION           ? 0.13957f
              : pdg_id == CONCH_PDG_NEUTRAL_KAON ? 0.49761f
              : pdg_id == CONCH_PDG_ELECTRON     ? 0.000511f
                                                 : 0;
  if (pdg_id == CONCH_PDG_PION || pdg_id == CONCH_PDG_ELECTRON) {
    int32_t sign = conch_random_chance(&self->random, 0.5f) ? 1 : -1;
    made.pdg_id *= sign;
    made.charge = pdg_id == CONCH_PDG_PION ? sign : -sign;
  }
  return made;
}

static conch_particle make_anywhere(generator *self, int32_t pdg_id, float pt, float most_eta) {
  float eta = conch_random_between(&self->random, -most_eta, most_eta);
  float phi = conch_random_between(&self->random, -PI, PI);
  return make_particle(self, pdg_id, pt, eta, phi);
}

static void add(generator *self, conch_particle particle) {
  self->out->particles[self->out->particle_count++] = particle;
}

static void add_soft(generator *self, size_t kind) {
  float sum = conch_random_exponential(&self->random);
  sum += conch_random_exponential(&self->random);
  float pt = max_f32(soft_kinds[kind].pt_scale * sum, LEAST_SOFT_PT);
  add(self, make_anywhere(self, soft_kinds[kind].pdg_id, pt, 3));
}

// Softer particles stray further from the axis.
static void add_jet(generator *self, conch_particle axis) {
  conch_random *random = &self->random;
  uint32_t count = 2 + conch_random_poisson(random, 4 * log_f32(1 + axis.pt));
  count = CONCH_MIN(count, MOST_IN_JET);
  float weights[MOST_IN_JET], total = 0;
  for (uint32_t i = 0; i < count; i++) {
    float drawn = conch_random_exponential(random);
    total += weights[i] = 0.05f + drawn * drawn;
  }
  for (uint32_t i = 0; i < count; i++) {
    float pt = axis.pt * weights[i] / total, spread = min_f32(0.02f + 0.35f / pt, 0.15f);
    float eta = axis.eta + spread * conch_random_normal(random);
    float phi = axis.phi + spread * conch_random_normal(random);
    float kind = conch_random_uniform(random);
    int32_t pdg_id = kind < 0.62f   ? CONCH_PDG_PION
                     : kind < 0.88f ? CONCH_PDG_PHOTON
                                    : CONCH_PDG_NEUTRAL_KAON;
    add(self, make_particle(self, pdg_id, pt, eta, phi));
  }
}

static void add_signal(generator *self, conch_particle signal) {
  self->out->signals[self->out->signal_count++] = signal;
  if (signal.pdg_id == CONCH_PDG_GLUON) {
    add_jet(self, signal);
  } else {
    add(self, signal);
  }
}

// Uniform in its logarithm, unless it is fixed.
static float draw_pt(generator *self, float fixed, float least, float most) {
  float drawn = least * pow_f32(most / least, conch_random_uniform(&self->random));
  return fixed > 0 ? fixed : drawn;
}

static void add_signals(generator *self, conch_signal kind, float fixed_pt) {
  for (int i = 0; kind == CONCH_SIGNAL_PIONS && i < SIGNAL_PIONS; i++)
    add_signal(self, make_anywhere(self, CONCH_PDG_PION, draw_pt(self, fixed_pt, 0.5f, 50), 3));
  if (kind == CONCH_SIGNAL_PIONS || kind == CONCH_SIGNAL_NONE) return;
  bool jets = kind == CONCH_SIGNAL_JET || kind == CONCH_SIGNAL_DIJET;
  int32_t pdg_id = jets                          ? CONCH_PDG_GLUON
                   : kind == CONCH_SIGNAL_PHOTON ? CONCH_PDG_PHOTON
                                                 : CONCH_PDG_ELECTRON;
  float pt = jets ? draw_pt(self, fixed_pt, 30, 500) : draw_pt(self, fixed_pt, 20, 200);
  conch_particle first = make_anywhere(self, pdg_id, pt, 2.5f);
  add_signal(self, first);
  if (kind != CONCH_SIGNAL_DIELECTRON && kind != CONCH_SIGNAL_DIJET) return;
  conch_particle second = first;
  second.eta = conch_random_between(&self->random, -2.5f, 2.5f);
  second.phi -= with_sign_f32(PI, first.phi);
  second.charge = -first.charge;
  if (!jets) second.pdg_id = -first.pdg_id;
  add_signal(self, second);
}

static conch_signal choose_signal(generator *self, conch_signal wanted) {
  enum { KINDS = CONCH_SIGNAL_DIJET - CONCH_SIGNAL_NONE };
  uint32_t drawn = conch_random_below(&self->random, 2 * KINDS);
  if (wanted != CONCH_SIGNAL_MIXED) return wanted;
  return drawn < KINDS ? (conch_signal)(CONCH_SIGNAL_ELECTRON + drawn) : CONCH_SIGNAL_NONE;
}

static conch_collision draw_collision(conch_random *random) {
  conch_collision at;
  at.x = 0.0015f * conch_random_normal(random);
  at.y = 0.0015f * conch_random_normal(random);
  at.z = 4 * conch_random_normal(random);
  return at;
}

conch_status conch_particles_generate(const conch_simulation_settings *settings, uint64_t number,
                                      conch_arena *arena, conch_particles *out_particles) {
  enum { KINDS = CONCH_COUNT_OF(soft_kinds) };
  generator self = {conch_random_start(settings->seed, number, CONCH_STREAM_PARTICLES),
                    out_particles};
  conch_signal signal = choose_signal(&self, settings->signal);
  size_t collisions = 1 + conch_random_poisson(&self.random, settings->pileup);
  size_t room = CONCH_MAX(2 * MOST_IN_JET, SIGNAL_PIONS);
  uint32_t *counts = CONCH_ARENA_NEW(arena, uint32_t, collisions * KINDS);
  if (!counts) return conch_out_of_memory();
  // The pions' collision has nothing else.
  for (size_t i = signal == CONCH_SIGNAL_PIONS ? KINDS : 0; i < collisions * KINDS; i++) {
    float rate = -log_f32(1 - 1 / soft_kinds[i % KINDS].mean_count);
    room += counts[i] = 1 + (uint32_t)(conch_random_exponential(&self.random) / rate);
  }
  *out_particles =
      (conch_particles){CONCH_ARENA_NEW(arena, conch_collision, collisions),
                        CONCH_ARENA_NEW(arena, conch_particle, room), collisions,
                        .signals = CONCH_ARENA_NEW(arena, conch_particle, SIGNAL_PIONS)};
  if (!out_particles->collisions || !out_particles->particles || !out_particles->signals)
    return conch_out_of_memory();

  add_signals(&self, signal, settings->pt);
  for (; (size_t)self.collision < collisions; self.collision++) {
    out_particles->collisions[self.collision] = draw_collision(&self.random);
    for (size_t kind = 0; kind < KINDS; kind++, counts++) {
      for (uint32_t i = 0; i < *counts; i++) add_soft(&self, kind);
    }
  }
  return CONCH_OK;
}
