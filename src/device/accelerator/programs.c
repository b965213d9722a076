// Builds each program once for each device, or takes it from the cache on disk.
#include "base/signals.h"
#include "codec/compress.h"
#include "device/accelerator/accelerator.h"
#include "device/accelerator/cache.h"

typedef struct build {
  conch_accelerator *accelerator;
  conch_program *program;
} build;

conch_status conch_unpack_text(conch_packed_text text, conch_bytes *out) {
  CONCH_TRY(conch_decompress(CONCH_COMPRESSION_GZIP, conch_packed_bytes(text), SIZE_MAX / 2, out));
  conch_bytes_append(out, "", 1);
  return conch_bytes_status(out);
}

static conch_status hash_recipe(const build *job, conch_hash *out_hash) {
  const conch_device_facts *facts = &job->accelerator->facts;
  conch_bytes recipe = {0};
  conch_bytes_printf(&recipe, "%s\n%s\n", facts->name, facts->driver);
  job->accelerator->driver->append_recipe(job->program, &recipe);
  *out_hash = conch_hash_text(conch_bytes_text(&recipe));
  conch_status status = conch_bytes_status(&recipe);
  conch_bytes_clear(&recipe);
  return status;
}

static conch_status load_or_build(void *context) {
  const build *job = context;
  const conch_accelerator *self = job->accelerator;
  conch_hash recipe;
  CONCH_TRY(hash_recipe(job, &recipe));
  void *module = NULL;
  conch_bytes binary = {0};
  if (conch_kernel_cache_read(job->program->name, recipe, &binary))
    conch_status_free(self->driver->load(self->handle, conch_bytes_text(&binary), &module));
  conch_bytes_clear(&binary);

  conch_status status =
      module ? CONCH_OK : self->driver->build(self->handle, job->program, &binary, &module);
  if (!status && binary.size && !binary.failed)
    conch_kernel_cache_write(job->program->name, recipe, conch_bytes_text(&binary));
  conch_bytes_clear(&binary);
  if (!status) job->program->loaded[self->slot] = module;
  return status;
}

conch_status conch_accelerator_prepare(conch_accelerator *accelerator, conch_program *program) {
  if (program->loaded[accelerator->slot]) return CONCH_OK;
  pthread_mutex_lock(&accelerator->build_mutex);
  conch_status status = program->loaded[accelerator->slot]
                            ? CONCH_OK
                            : conch_call_driver(load_or_build, &(build){accelerator, program});
  pthread_mutex_unlock(&accelerator->build_mutex);
  return conch_status_wrap(status, "cannot build the kernels '%s' for %s", program->name,
                           accelerator->memory.name);
}

conch_status conch_accelerator_find_kernel(conch_accelerator *accelerator, conch_kernel *kernel,
                                           void **out_function) {
  size_t slot = accelerator->slot;
  if ((*out_function = kernel->loaded[slot])) return CONCH_OK;
  CONCH_TRY(conch_accelerator_prepare(accelerator, kernel->program));
  pthread_mutex_lock(&accelerator->mutex);
  conch_status status = CONCH_OK;
  if (!(*out_function = kernel->loaded[slot])) {
    status = accelerator->driver->find_kernel(accelerator->handle, kernel->program->loaded[slot],
                                              kernel->name, out_function);
    if (!status) kernel->loaded[slot] = *out_function;
  }
  pthread_mutex_unlock(&accelerator->mutex);
  return status;
}
