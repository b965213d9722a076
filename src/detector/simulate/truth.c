#include "detector/simulate/truth.h"

enum {
  SIGNAL_TENSORS = 4,
  COLLISION_TENSORS = 3,
  PARTICLE_TENSORS = 6,
  TENSORS = SIGNAL_TENSORS + COLLISION_TENSORS + PARTICLE_TENSORS,
  VALUE_SIZE = 4,  // of them all
};

static const conch_event_tensor tensors[TENSORS] = {
    {"Signal_pt", CONCH_TYPE_FP32},
    {"Signal_eta", CONCH_TYPE_FP32},
    {"Signal_phi", CONCH_TYPE_FP32},
    {"Signal_pdgId", CONCH_TYPE_INT32},
    {"Collision_x", CONCH_TYPE_FP32},
    {"Collision_y", CONCH_TYPE_FP32},
    {"Collision_z", CONCH_TYPE_FP32},
    {"Particle_pt", CONCH_TYPE_FP32, .optional = true},
    {"Particle_eta", CONCH_TYPE_FP32, .optional = true},
    {"Particle_phi", CONCH_TYPE_FP32, .optional = true},
    {"Particle_pdgId", CONCH_TYPE_INT32, .optional = true},
    {"Particle_charge", CONCH_TYPE_INT32, .optional = true},
    {"Particle_collision", CONCH_TYPE_INT32, .optional = true},
};

static const size_t particle_members[PARTICLE_TENSORS] = {
    offsetof(conch_particle, pt),     offsetof(conch_particle, eta),
    offsetof(conch_particle, phi),    offsetof(conch_particle, pdg_id),
    offsetof(conch_particle, charge), offsetof(conch_particle, collision)};
static const size_t collision_members[COLLISION_TENSORS] = {
    offsetof(conch_collision, x), offsetof(conch_collision, y), offsetof(conch_collision, z)};

typedef struct records {
  const void *first;
  size_t count, size;
  const size_t *members;
  size_t member_count;
} records;

static conch_status digitise(const void *shared, uint64_t number, conch_simulated_event *event,
                             conch_simulated_tensor *out_tensors) {
  (void)shared, (void)number;
  const conch_particles *all = event->particles;
  const records lists[] = {
      {all->signals, all->signal_count, sizeof(conch_particle), particle_members, SIGNAL_TENSORS},
      {all->collisions, all->collision_count, sizeof(conch_collision), collision_members,
       COLLISION_TENSORS},
      {all->particles, all->particle_count, sizeof(conch_particle), particle_members,
       PARTICLE_TENSORS}};
  for (const records *list = lists; list < lists + CONCH_COUNT_OF(lists); list++) {
    for (size_t member = 0; member < list->member_count; member++) {
      char *values = conch_arena_alloc(event->arena, list->count * VALUE_SIZE);
      if (!values) return conch_out_of_memory();
      const char *from = (const char *)list->first + list->members[member];
      for (size_t row = 0; row < list->count; row++)
        memcpy(values + row * VALUE_SIZE, from + row * list->size, VALUE_SIZE);
      *out_tensors++ = (conch_simulated_tensor){values, list->count};
    }
  }
  return CONCH_OK;
}

const conch_digitiser conch_truth_digitiser = {tensors, TENSORS, .digitise = digitise};
