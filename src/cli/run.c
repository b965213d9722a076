// conch run MODEL INPUT [-o OUTPUT]
#include "cli/run.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/interruption.h"
#include "cli/meta.h"
#include "cli/overwrite.h"
#include "cli/pipeline.h"
#include "codec/json_reader.h"
#include "codec/json_writer.h"

// The CPU's batches fit its cache, but would leave a device idle.
enum { DEVICE_BATCH_BYTES = 8 << 20 };

static bool is_json_object(conch_text text) {
  conch_arena arena = {0};
  conch_json_reader json = conch_json_read(text, &arena);
  bool is_object = conch_json_peek(&json) == CONCH_JSON_OBJECT;
  conch_json_skip(&json);
  conch_status status = conch_json_finish(&json);
  conch_status_free(status);
  conch_arena_clear(&arena);
  return is_object && !status;
}

// There is no time stamp, so that equal runs give equal bytes, but for a trigger's modules' times.
static conch_status describe_run(const conch_target *target, conch_text devices,
                                 conch_text input_meta, conch_bytes *out) {
  conch_json_writer json = conch_meta_begin(out);
  conch_json_put_text(&json, "model", target->origin->model);
  conch_json_put_int64(&json, "version", target->origin->version);
  conch_json_key(&json, "hash");
  if (target->origin->hash) {
    conch_json_write_string(&json, target->origin->hash);
  } else {
    conch_json_write_null(&json);
  }
  conch_json_key(&json, "device");
  if (devices.size) {
    conch_json_write_text(&json, devices);
  } else {
    conch_json_write_null(&json);
  }
  // The hash covers the config file, but not what was set over it.
  conch_json_key(&json, "settings");
  conch_json_begin_object(&json);
  const conch_engine_options *options = &target->common.engine;
  for (size_t i = 0; i < options->setting_count; i++) {
    conch_json_key_text(&json, options->settings[i].key);
    conch_json_write_text(&json, options->settings[i].value);
  }
  conch_json_end_object(&json);
  if (target->tally) conch_trigger_tally_write_json(target->tally, &json);
  if (is_json_object(input_meta)) {
    conch_json_key(&json, "input");
    conch_json_write_raw(&json, input_meta);
  }
  conch_json_end_object(&json);
  return conch_bytes_status(out);
}

conch_status conch_run_load(conch_target *target, const char *model, bool accepted_only) {
  // The pipeline's threads make their own batches, so a batcher could only delay the last one.
  conch_engine_options *engine = &target->common.engine;
  engine->callers = engine->threads ? engine->threads : conch_cpu_count();
  CONCH_TRY(conch_target_load(target, model));
  const char *device = target->origin->device;
  if (device && strcmp(device, "cpu") != 0) target->reading.batch_bytes = DEVICE_BATCH_BYTES;
  CONCH_TRY(conch_trigger_tally_create(target->config, target->outputs, target->output_count,
                                       accepted_only, &target->arena, &target->tally));
  // A producer sees only some of a batch's events.
  if (target->tally) target->reading.batch_bytes = DEVICE_BATCH_BYTES;
  return CONCH_OK;
}

conch_status conch_run_stream(const conch_target *target, conch_reader *reader,
                              conch_writer *writer, bool show_progress) {
  conch_bytes devices = {0}, meta = {0};
  conch_progress *progress = conch_interruption_watch(writer, show_progress);
  conch_status status = conch_pipeline_run(target, reader, writer, progress, &devices);
  if (!status) status = conch_event_choice_check(&target->choice);
  if (target->tally) {
    devices.size = 0;
    conch_trigger_tally_list_places(target->tally, &devices);
  }
  if (!status)
    status = describe_run(target, conch_bytes_text(&devices), conch_reader_meta(reader), &meta);
  if (!status) status = conch_writer_finish(writer, conch_bytes_text(&meta));
  conch_interruption_watch(NULL, false);
  conch_bytes_clear(&devices);
  conch_bytes_clear(&meta);
  return status;
}

// On standard error, since the results may be on standard output.
static conch_status print_summary(const conch_trigger_tally *tally) {
  conch_bytes summary = {0};
  conch_trigger_tally_summarise(tally, &summary);
  conch_status status = conch_bytes_status(&summary);
  if (!status) (void)fwrite(summary.data, 1, summary.size, stderr);
  conch_bytes_clear(&summary);
  return status;
}

static conch_status run(conch_target *target, const char *model, const char *input,
                        const char *output, conch_file_format format, bool accepted_only) {
  if (conch_would_overwrite(output, model, &target->repositories, input))
    return conch_invalid("%s: the output would overwrite the input or the model", output);
  bool to_terminal = !strcmp(output, "-") && isatty(STDOUT_FILENO);
  if (to_terminal && format >= CONCH_FILE_NPY) {
    return conch_invalid("binary output is not for a terminal; give -o FILE");
  }
  CONCH_TRY(conch_run_load(target, model, accepted_only));
  conch_reader *reader = NULL;
  conch_writer *writer = NULL;
  conch_interruption_handle();
  conch_status status = conch_reader_open(input, &target->reading, &reader);
  if (!status) {
    status = conch_writer_open(output, format, target->outputs, target->output_count, &writer);
  }
  if (!status) status = conch_run_stream(target, reader, writer, !to_terminal);
  conch_writer_close(writer);
  conch_reader_close(reader);
  return status || !target->tally ? status : print_summary(target->tally);
}

static conch_status parse_and_run(conch_target *target, int argc, char **argv) {
  const char *output = "-";
  int chosen_format = -1;
  bool accepted_only = false;
  const conch_flag flags[] = {
      {"output", "FILE", "Where the results go. By default, standard output.", .text = &output,
       .letter = 'o'},
      {"format", "NAME",
       "csv, tsv, json, jsonl, npy or npz. By default, the output's extension, or csv.",
       .choice = &chosen_format, .choices = conch_file_format_names},
      {"accepted-only", NULL, "Write only the events that a trigger accepts.",
       .boolean = &accepted_only},
      {0}};
  conch_command_line line = {
      .usage = "conch run MODEL INPUT [-o OUTPUT]",
      .summary =
          "Runs a file through a model. MODEL is a model's folder, a bare model file, or a name in "
          "--model-repository. INPUT is .npy, .npz, CSV, JSON or .raw, gzipped or not; - is "
          "standard input. The layout of a CSV file is found from its content, so its flags are "
          "seldom needed.",
      .tables = (const conch_flag *const[]){flags, target->choice.flags, target->common.flags,
                                            target->flags, target->server_flags, NULL},
      .operands = (const char *const[]){"MODEL", "INPUT", NULL},
      .excuses_last = &target->common.show_config};
  CONCH_TRY(conch_flags_parse(&line, argc, argv, &target->arena));
  if (line.help_shown) return CONCH_OK;
  if (target->common.show_config) {
    CONCH_TRY(conch_target_load(target, line.operand_values[0]));
    return conch_cli_show_config(target->config);
  }
  conch_file_format format = (conch_file_format)chosen_format;
  if (chosen_format < 0 && !conch_file_format_of_path(output, &format)) {
    return conch_invalid(
        "%s: end the name in .csv, .tsv, .json, .jsonl, .npy or .npz, or give --format", output);
  }
  return run(target, line.operand_values[0], line.operand_values[1], output, format, accepted_only);
}

int conch_cli_run(int argc, char **argv, const conch_backend *const *backends) {
  conch_target target;
  conch_target_init(&target, backends);
  conch_status status = parse_and_run(&target, argc, argv);
  conch_target_close(&target);
  return conch_interruption_report(status);
}
