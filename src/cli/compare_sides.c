#include "cli/compare_sides.h"

#include "cli/run.h"

// A pipe is copied to a scratch file, so that it can be read again.
static conch_status open_file(const char *path, conch_source **source,
                              conch_result_file *out_file) {
  static const atomic_bool never_interrupted;
  out_file->name = strcmp(path, "-") ? path : "standard input";
  conch_status status = conch_source_open(path, &never_interrupted, source);
  if (!status) status = conch_source_pin(*source, &out_file->bytes);
  return conch_status_wrap(status, "%s", out_file->name);
}

conch_status conch_compare_sides_open(conch_compare_sides *sides,
                                      const char *const paths[CONCH_SIDES]) {
  if (!strcmp(paths[CONCH_A], "-") && !strcmp(paths[CONCH_B], "-")) {
    return conch_invalid("only one side can be standard input");
  }
  for (int side = 0; side < CONCH_SIDES; side++) {
    CONCH_TRY(open_file(paths[side], &sides->sources[side], &sides->files[side]));
  }
  return CONCH_OK;
}

static conch_status run_side(const conch_target *target, const conch_result_file *input,
                             conch_writer **writer, conch_region *out_result) {
  conch_reader *reader;
  CONCH_TRY(conch_writer_open(NULL, CONCH_FILE_NPZ, target->outputs, target->output_count, writer));
  CONCH_TRY(conch_reader_open_region(input->bytes, input->name, &target->reading, &reader));
  conch_status status = conch_run_stream(target, reader, *writer, true);
  conch_reader_close(reader);
  return status ? status : conch_writer_region(*writer, out_result);
}

conch_status conch_compare_sides_run(conch_compare_sides *sides,
                                     conch_target *const targets[CONCH_SIDES],
                                     const char *const names[CONCH_SIDES], const char *model,
                                     const char *input) {
  // Both load before either runs, so that an absent device is told at once.
  for (int side = 0; side < CONCH_SIDES; side++) {
    CONCH_TRY(conch_status_wrap(conch_run_load(targets[side], model, false), "%s", names[side]));
  }
  conch_result_file entries = {0};
  CONCH_TRY(open_file(input, &sides->sources[CONCH_A], &entries));
  for (int side = 0; side < CONCH_SIDES; side++) {
    sides->files[side].name = names[side];
    conch_status status =
        run_side(targets[side], &entries, &sides->writers[side], &sides->files[side].bytes);
    CONCH_TRY(conch_status_wrap(status, "%s", names[side]));
  }
  return CONCH_OK;
}

void conch_compare_sides_close(conch_compare_sides *sides) {
  for (int side = 0; side < CONCH_SIDES; side++) {
    conch_source_close(sides->sources[side]);
    conch_writer_close(sides->writers[side]);
  }
}
