#include "backends/trigger/batch.h"
#include "backends/trigger/evaluate.h"
#include "base/clock.h"

enum { RUN_LABEL = 0, NUMBER_LABEL = 2 };

// SplitMix64's step.
static uint64_t mix(uint64_t z) {
  z += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

// A counter, as CMS has, would make the result depend on the order of arrival.
static bool survives(const conch_event *event, const conch_definition *prescale) {
  if (prescale->factor < 2) return prescale->factor == 1;
  uint64_t run = *(const uint64_t *)event->shares[RUN_LABEL].values;
  uint64_t number = *(const uint64_t *)event->shares[NUMBER_LABEL].values;
  return mix(mix(prescale->seed ^ run) ^ number) % prescale->factor == 0;
}

static bool passes(conch_event *event, const conch_definition *module) {
  if (module->producer) return true;
  bool first = !event->places[module->module];
  int64_t start = first && event->seconds && module->expression ? conch_now() : 0;
  bool passed =
      module->expression ? conch_event_value(event, module) != 0 : survives(event, module);
  event->places[module->module] = CONCH_PLACE_CPU;
  if (start) event->seconds[module->module] = (float)(conch_now() - start) * 1e-9f;
  return passed;
}

static uint16_t advance(conch_event *event, const conch_definition *path, size_t at) {
  for (;; at++) {
    const conch_step *step = &path->steps[at];
    const conch_producer_set *needs = &step->module->needs;
    // All that it needs runs even if one fails, or what ran would depend on the other paths.
    if (!conch_producer_set_covers(&event->done, needs)) {
      conch_producer_set_join(&event->wanted, needs);
      return (uint16_t)(4 * at + CONCH_PATH_NOT_RUN);
    }
    event->broken = conch_producer_set_meets(&event->failed, needs);
    bool passed =
        !event->broken && passes(event, step->module) != (step->use == CONCH_STEP_INVERTED);
    if (event->broken) return (uint16_t)(4 * at + CONCH_PATH_EXCEPTION);
    if (!passed && step->use != CONCH_STEP_IGNORED) return (uint16_t)(4 * at + CONCH_PATH_FAILED);
    if (at + 1 == path->step_count) return (uint16_t)(4 * at + CONCH_PATH_PASSED);
  }
}

bool conch_event_advance(conch_event *event, const conch_menu *menu) {
  bool ended = true;
  for (size_t i = 0; i < menu->path_count; i++) {
    uint16_t *result = &event->results[i];
    if (conch_path_state_of(*result) != CONCH_PATH_NOT_RUN) continue;
    *result = advance(event, menu->paths[i], *result / 4);
    ended &= conch_path_state_of(*result) != CONCH_PATH_NOT_RUN;
  }
  return ended;
}
