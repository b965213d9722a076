// What a simulated event is made from: its collisions, and the particles that leave them. Lengths
// are in cm, momenta in GeV.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "detector/simulate/settings.h"

// The solenoid's 3.8 T, as pT over radius. Seen from +z, a positive particle turns clockwise.
#define CONCH_FIELD_GEV_PER_CM 0.0114256972711507f

// The Particle Data Group's numbers; the antiparticle's is the negative.
enum {
  CONCH_PDG_ELECTRON = 11,
  CONCH_PDG_GLUON = 21,  // stands for a jet
  CONCH_PDG_PHOTON = 22,
  CONCH_PDG_NEUTRAL_KAON = 130,
  CONCH_PDG_PION = 211,
};

typedef struct conch_collision {
  float x, y, z;
} conch_collision;

typedef struct conch_particle {
  float pt, eta, phi, mass;
  int32_t pdg_id, charge;
  int32_t collision;  // where it starts
} conch_particle;

typedef struct conch_particles {
  conch_collision *collisions;  // the signal's comes first
  conch_particle *particles;    // by collision; truth refers to a particle by its place here
  size_t collision_count, particle_count;
  conch_particle *signals;  // the electrons, photons and whole jets, or the pions
  size_t signal_count;
} conch_particles;

conch_status conch_particles_generate(const conch_simulation_settings *settings, uint64_t number,
                                      conch_arena *arena, conch_particles *out_particles);
