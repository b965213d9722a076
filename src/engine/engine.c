// An engine's beginning and end.
#include "engine/engine.h"

#include "base/cpu.h"
#include "base/memory.h"
#include "base/thread.h"
#include "engine/cache.h"
#include "engine/register.h"

enum { FEWEST_LOAD_THREADS = 4 };

conch_status conch_engine_create(const conch_engine_options *options, conch_engine **out_engine) {
  *out_engine = NULL;
  conch_cpu_level level;  // a wrong CONCH_CPU is the user's mistake, not each model's
  CONCH_TRY(conch_cpu_choose_level(&level));
  conch_engine *engine = conch_calloc(1, sizeof(*engine));
  if (!engine) return conch_out_of_memory();
  conch_runtime *runtime = &engine->runtime;
  runtime->engine = engine;
  runtime->options = *options;
  if (!options->threads) runtime->options.threads = conch_cpu_count();
  if (!options->load_threads)
    runtime->options.load_threads = CONCH_MAX(runtime->options.threads, FEWEST_LOAD_THREADS);
  if (!options->max_queued_requests) runtime->options.max_queued_requests = 1 << 16;
  if (!options->max_queued_bytes) runtime->options.max_queued_bytes = 1 << 30;
  runtime->host = (conch_host){.logger = &runtime->options.logger,
                               .settings = options->backend_settings,
                               .setting_count = options->backend_setting_count,
                               .on_callers_threads = options->callers > 0};
  pthread_mutex_init(&runtime->release_mutex, NULL);
  pthread_cond_init(&runtime->model_released, NULL);
  conch_lanes_init(&runtime->lanes);
  pthread_rwlock_init(&engine->lock, NULL);
  pthread_mutex_init(&engine->mutex, NULL);
  conch_condition_init(&engine->changed);
  conch_status status = conch_departures_init(&engine->departures, runtime->host.logger);
  if (!status) status = conch_pool_create(runtime->options.threads, &runtime->host.pool);
  if (!status) status = conch_pool_create(runtime->options.load_threads, &engine->control_pool);
  if (!status) status = conch_timers_create(&runtime->timers);
  if (!status) status = conch_cache_create(options->cache_bytes, &runtime->cache);
  if (status) {
    conch_engine_destroy(engine);
    return status;
  }
  *out_engine = engine;
  return CONCH_OK;
}

// With the mutex held.
static void tell_each_model(conch_engine *engine, void (*tell)(conch_model *model)) {
  for (size_t i = 0; i < engine->listing_count; i++) {
    const conch_listing *listing = engine->listings[i];
    for (size_t k = 0; k < listing->slot_count; k++) {
      if (listing->slots[k].model) tell(listing->slots[k].model);
    }
  }
}

void conch_engine_wind_down(conch_engine *engine) {
  atomic_store(&engine->runtime.winds_down, true);
  pthread_mutex_lock(&engine->mutex);
  tell_each_model(engine, conch_scheduler_wind_down);
  pthread_mutex_unlock(&engine->mutex);
  conch_departures_wind_down(&engine->departures);
}

void conch_engine_stop(conch_engine *engine) {
  atomic_store(&engine->runtime.stops, true);
  pthread_mutex_lock(&engine->mutex);
  engine->stopped = true;
  pthread_cond_broadcast(&engine->changed);
  tell_each_model(engine, conch_model_stop);
  pthread_mutex_unlock(&engine->mutex);
  conch_departures_stop(&engine->departures);
}

void conch_engine_destroy(conch_engine *engine) {
  if (!engine) return;
  conch_engine_stop(engine);
  if (engine->poll_interval) pthread_join(engine->poller, NULL);
  conch_pool_destroy(engine->control_pool);
  // Back ends that are still finishing may look for other models, and must find none.
  pthread_rwlock_wrlock(&engine->lock);
  size_t count = engine->listing_count;
  engine->listing_count = 0;
  pthread_rwlock_unlock(&engine->lock);
  for (size_t i = 0; i < count; i++) conch_listing_free(engine->listings[i]);
  conch_departures_destroy(&engine->departures);
  conch_pool_destroy(engine->runtime.host.pool);
  conch_timers_destroy(engine->runtime.timers);
  conch_cache_destroy(engine->runtime.cache);
  conch_lanes_destroy(&engine->runtime.lanes);
  pthread_rwlock_destroy(&engine->lock);
  pthread_cond_destroy(&engine->runtime.model_released);
  pthread_mutex_destroy(&engine->runtime.release_mutex);
  pthread_cond_destroy(&engine->changed);
  pthread_mutex_destroy(&engine->mutex);
  for (size_t i = 0; i < engine->repository_count; i++) conch_free(engine->repositories[i]);
  conch_free(engine->repositories);
  conch_free(engine->listings);
  conch_free(engine);
}

void conch_engine_rest(conch_engine *engine) {
  conch_timers_rest(engine->runtime.timers);
  conch_pool_rest(engine->runtime.host.pool);
}

conch_pool *conch_engine_pool(conch_engine *engine) {
  return engine->runtime.host.pool;
}

const conch_logger *conch_engine_logger(const conch_engine *engine) {
  return engine->runtime.host.logger;
}

conch_status conch_engine_check_modifiers(conch_engine *engine) {
  const conch_engine_options *options = &engine->runtime.options;
  if (!options->modifier_count || atomic_load(&engine->runtime.has_director)) return CONCH_OK;
  return conch_invalid("modifier '%.*s' changes nothing: only a trigger's menu has modifiers",
                       CONCH_SHOW(options->modifiers[0]));
}
