// conch simulate --events N --pileup P --seed S -o FILE
#include <unistd.h>

#include "api/load_options.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "cli/cli.h"
#include "cli/interruption.h"
#include "cli/meta.h"
#include "cli/options.h"
#include "cli/overwrite.h"
#include "codec/json_writer.h"
#include "codec/number.h"
#include "detector/simulate/ecal_dead.h"
#include "detector/simulate/simulation.h"
#include "files/sink.h"

enum { EVENTS_PER_ROUND = 4096 };
#define MOST_EVENTS INT64_C(4000000000)  // their times must fit
#define REDRAW_INTERVAL (100 * CONCH_MILLISECOND)

// In their enums' order.
static const char *const signal_names[] = {"mixed", "none",  "electron", "dielectron", "photon",
                                           "jet",   "dijet", "pions",    NULL};
static const char *const truth_names[] = {"all", "signal", "none", NULL};
static const char *const detector_names[] = {"ecal", "hcal", "pixel"};

typedef struct command {
  conch_simulation_settings settings;
  int64_t events, first_event, threads;
  const char *output, *status_table;
} command;

// Threads make events side by side, and take turns to write them.
typedef struct production {
  const command *wanted;
  const conch_simulation *simulation;
  conch_writer *writer;
  conch_progress *progress;
  int64_t round_start, next_redraw;

  pthread_mutex_t mutex;
  pthread_cond_t turn_passed;
  int64_t written;
  conch_status failure;
} production;

static void show_progress(production *shared) {
  if (conch_now() < shared->next_redraw) return;
  conch_progress_draw(shared->progress, (double)shared->written / (double)shared->wanted->events,
                      shared->written);
  shared->next_redraw = conch_now() + REDRAW_INTERVAL;
}

static void produce_event(void *context, size_t index, size_t worker) {
  (void)worker;
  production *shared = context;
  int64_t turn = shared->round_start + (int64_t)index;
  pthread_mutex_lock(&shared->mutex);
  bool healthy = !shared->failure;
  pthread_mutex_unlock(&shared->mutex);
  if (!healthy) return;

  conch_arena arena = {0};
  conch_column *columns = NULL;
  uint64_t number = (uint64_t)(shared->wanted->first_event + turn);
  conch_status status = conch_simulate(shared->simulation, number, &arena, &columns);
  pthread_mutex_lock(&shared->mutex);
  while (shared->written != turn && !shared->failure)
    pthread_cond_wait(&shared->turn_passed, &shared->mutex);
  if (shared->failure) {
    conch_status_free(status);
  } else {
    shared->failure = status ? status : conch_writer_write(shared->writer, columns);
    shared->written++;
    show_progress(shared);
  }
  pthread_cond_broadcast(&shared->turn_passed);
  pthread_mutex_unlock(&shared->mutex);
  conch_arena_clear(&arena);
}

static conch_status produce(const command *wanted, const conch_simulation *simulation,
                            conch_writer *writer) {
  conch_pool *pool;
  CONCH_TRY(conch_pool_create((size_t)wanted->threads, &pool));
  production shared = {wanted,
                       simulation,
                       writer,
                       conch_interruption_watch(writer, true),
                       .next_redraw = conch_now() + REDRAW_INTERVAL,
                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                       .turn_passed = PTHREAD_COND_INITIALIZER};
  for (; !shared.failure && shared.written < wanted->events; shared.round_start = shared.written) {
    int64_t count = CONCH_MIN(wanted->events - shared.written, EVENTS_PER_ROUND);
    conch_pool_for(pool, (size_t)count, (size_t)wanted->threads, produce_event, &shared);
  }
  conch_pool_destroy(pool);
  return shared.failure;
}

static conch_status describe(const conch_simulation_settings *settings, conch_bytes *out) {
  conch_json_writer json = conch_meta_begin(out);
  conch_json_key(&json, "simulated");
  conch_json_begin_object(&json);
  conch_json_key(&json, "seed");
  conch_json_write_uint64(&json, settings->seed);
  conch_json_key(&json, "pileup");
  conch_json_write_float(&json, settings->pileup);
  conch_json_put_string(&json, "signal", signal_names[settings->signal]);
  conch_json_key(&json, "pt");
  if (settings->pt > 0) {
    conch_json_write_float(&json, settings->pt);
  } else {
    conch_json_write_null(&json);
  }
  conch_json_key(&json, "dead_channels");
  conch_json_write_float(&json, settings->dead_percent);
  conch_json_key(&json, "phase2");
  conch_json_write_bool(&json, settings->phase2);
  conch_json_end_object(&json);
  conch_json_end_object(&json);
  return conch_bytes_status(out);
}

static conch_status write_events(const command *wanted, conch_arena *arena) {
  const conch_simulation *simulation;
  CONCH_TRY(conch_simulation_create(&wanted->settings, arena, &simulation));
  size_t count;
  const conch_tensor_spec *tensors = conch_simulation_tensors(simulation, &count);
  conch_writer *writer;
  CONCH_TRY(conch_writer_open(wanted->output, CONCH_FILE_NPZ, tensors, count, &writer));
  conch_bytes meta = {0};
  conch_status status = produce(wanted, simulation, writer);
  if (!status) status = describe(&wanted->settings, &meta);
  if (!status) status = conch_writer_finish(writer, conch_bytes_text(&meta));
  conch_interruption_watch(NULL, false);
  conch_writer_close(writer);
  conch_bytes_clear(&meta);
  return status;
}

static conch_status write_status_table(const command *wanted) {
  conch_bytes table = {0};
  conch_sink *sink = NULL;
  conch_status status = conch_ecal_dead_channel_table(wanted->settings.dead_percent, &table);
  if (!status) status = conch_sink_open(wanted->status_table, &sink);
  if (!status) status = conch_sink_write(sink, table.data, table.size);
  if (!status) status = conch_sink_commit(sink);
  conch_sink_close(sink);
  conch_bytes_clear(&table);
  return conch_status_wrap(status, "%s", wanted->status_table);
}

static conch_status check_outputs(const command *wanted) {
  const char *output = wanted->output;
  if (!output) return wanted->status_table ? CONCH_OK : conch_invalid("give -o FILE.npz");
  if (wanted->status_table && conch_outputs_collide(wanted->status_table, output))
    return conch_invalid("%s: the events and the channel status need a file each", output);
  if (!strcmp(output, "-") && isatty(STDOUT_FILENO))
    return conch_invalid("binary output is not for a terminal; give -o FILE.npz");
  conch_file_format format;
  conch_text name = conch_path_name(output);
  if (!memchr(name.data, '.', name.size) ||
      (conch_file_format_of_path(output, &format) && format == CONCH_FILE_NPZ)) {
    return CONCH_OK;
  }
  return conch_invalid("%s: events are written as .npz", output);
}

typedef struct bounded_number {
  float *value;
  float least, most;
} bounded_number;

static conch_status parse_number(void *context, const char *text) {
  const bounded_number *number = context;
  float *value = number->value;
  if (conch_parse_float(conch_text_of(text), value) && *value >= number->least &&
      *value <= number->most) {
    return CONCH_OK;
  }
  return conch_invalid("'%s' is not a number from %g to %g", text, (double)number->least,
                       (double)number->most);
}

static conch_status parse_detectors(void *context, const char *text) {
  bool *chosen = context;
  memset(chosen, false, CONCH_SIMULATED_DETECTORS);
  conch_text rest = conch_text_of(text);
  do {
    conch_text name = conch_text_trim(conch_text_cut(&rest, ','));
    size_t i = 0;
    while (i < CONCH_SIMULATED_DETECTORS && !conch_text_is(name, detector_names[i])) i++;
    if (i == CONCH_SIMULATED_DETECTORS)
      return conch_invalid("'%.*s' is not ecal, hcal or pixel", CONCH_SHOW(name));
    chosen[i] = true;
  } while (rest.size);
  return CONCH_OK;
}

static conch_status parse(int argc, char **argv, conch_arena *arena, command *wanted,
                          bool *out_help_shown) {
  conch_simulation_settings *settings = &wanted->settings;
  int64_t seed = 1, run = 1;
  int signal = CONCH_SIGNAL_MIXED, truth = CONCH_TRUTH_ALL;
  const conch_flag flags[] = {
      {"output", "FILE", "The .npz file to write.", .text = &wanted->output, .letter = 'o'},
      {"events", "N", "How many events. By default 100.", .integer = &wanted->events,
       .most = MOST_EVENTS},
      {"pileup", "P", "The mean number of collisions besides the first. By default 50.",
       .parse = parse_number, .context = &(bounded_number){&settings->pileup, 0, 1000}},
      {"seed", "S", "By default 1.", .integer = &seed, .most = INT64_MAX},
      {"signal", "KIND",
       "none, electron, dielectron, photon, jet, dijet, pions, or mixed, the default: half of the "
       "events have none.",
       .choice = &signal, .choices = signal_names},
      {"pt", "GEV", "The signal's pT. By default it is drawn from a spectrum.",
       .parse = parse_number, .context = &(bounded_number){&settings->pt, 0.1f, 7000}},
      {"detectors", "LIST", "Some of ecal, hcal and pixel, with commas. By default all.",
       .parse = parse_detectors, .context = settings->detectors},
      {"truth", "HOW_MUCH", "all, the default; signal, with the collisions; or none.",
       .choice = &truth, .choices = truth_names},
      {"phase2", NULL, "The ECAL of Phase 2: the barrel alone, with 16 samples.",
       .boolean = &settings->phase2},
      {"dead-channels", "PERCENT", "About this much of the ECAL is dead. By default 1.",
       .parse = parse_number, .context = &(bounded_number){&settings->dead_percent, 0, 50}},
      {"channel-status", "FILE",
       "Write the ECAL's table of those dead channels. -o is then optional.",
       .text = &wanted->status_table},
      {"run", "N", "The events' run number. By default 1.", .integer = &run, .most = INT64_MAX},
      {"first-event", "N", "The first event's number. By default 1.",
       .integer = &wanted->first_event, .least = 1, .most = MOST_EVENTS},
      {"threads", "N", "Threads to use. By default, as many as the process has cores.",
       .integer = &wanted->threads, .least = 1, .most = CONCH_MOST_THREADS},
      {0}};
  conch_command_line line = {
      .usage = "conch simulate --events N --pileup P --seed S -o FILE",
      .summary =
          "Writes simulated events, with their truth, for the ecal, hcal and pixel models. "
          "The same flags give the same bytes on any machine and thread count.",
      .tables = (const conch_flag *const[]){flags, NULL}};
  CONCH_TRY(conch_flags_parse(&line, argc, argv, arena));
  *out_help_shown = line.help_shown;
  settings->seed = (uint64_t)seed;
  settings->run = (uint64_t)run;
  settings->signal = (conch_signal)signal;
  settings->truth = (conch_truth)truth;
  return CONCH_OK;
}

static conch_status simulate(int argc, char **argv, conch_arena *arena) {
  command wanted = {{.pileup = 50, .dead_percent = 1, .detectors = {true, true, true}},
                    .events = 100,
                    .first_event = 1,
                    .threads = (int64_t)conch_cpu_count()};
  bool help_shown;
  CONCH_TRY(parse(argc, argv, arena, &wanted, &help_shown));
  if (help_shown) return CONCH_OK;
  if (wanted.settings.pt > 0 && wanted.settings.signal == CONCH_SIGNAL_NONE)
    return conch_invalid("--pt is the signal's, and --signal is none");
  CONCH_TRY(check_outputs(&wanted));
  conch_interruption_handle();
  if (wanted.status_table) CONCH_TRY(write_status_table(&wanted));
  return wanted.output ? write_events(&wanted, arena) : CONCH_OK;
}

int conch_cli_simulate(int argc, char **argv, const conch_backend *const *backends) {
  (void)backends;
  conch_arena arena = {0};
  conch_status status = simulate(argc, argv, &arena);
  conch_arena_clear(&arena);
  return conch_interruption_report(status);
}
