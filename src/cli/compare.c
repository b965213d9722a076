// conch compare A B, and conch compare {--devices ONE,OTHER | --modifier NAME} MODEL INPUT
#include <math.h>

#include "cli/cli.h"
#include "cli/compare_sides.h"
#include "cli/interruption.h"
#include "cli/overwrite.h"
#include "codec/number.h"
#include "compare/render.h"
#include "files/sink.h"

enum { EXIT_DIFFERENT = 1, DEFAULT_EXAMPLES = 5, MOST_EXAMPLES = 1000000 };

// What the command line says. It is parsed once for each side, so that each has a target of its
// own.
typedef struct request {
  conch_target target;
  const char *operands[2];
  const char *devices, *report;
  bool json, same_order, help_shown;
  int64_t examples;
  conch_compare_rule *rules;
  size_t rule_count;
} request;

static conch_status add_rule(request *self, conch_compare_rule rule) {
  self->rules =
      conch_arena_extend(&self->target.arena, self->rules, self->rule_count, sizeof(rule));
  if (!self->rules) return conch_out_of_memory();
  self->rules[self->rule_count++] = rule;
  return CONCH_OK;
}

static conch_status add_rules(request *self, conch_rule_kind kind, conch_text names, double limit) {
  do {
    conch_text pattern = conch_text_trim(conch_text_cut(&names, ','));
    if (!pattern.size) return conch_invalid("a tensor's name is empty");
    CONCH_TRY(add_rule(self, (conch_compare_rule){kind, pattern, limit}));
  } while (names.size);
  return CONCH_OK;
}

static conch_status parse_tolerance(request *self, conch_rule_kind kind, const char *value) {
  const char *equals = strrchr(value, '='), *number = equals ? equals + 1 : value;
  double limit;
  if (!conch_parse_double(conch_text_of(number), &limit) || !(limit >= 0) || isinf(limit)) {
    return conch_invalid("'%s' is not a finite number of at least 0", number);
  }
  if (!equals) return add_rule(self, (conch_compare_rule){kind, .limit = limit});
  return add_rules(self, kind, (conch_text){value, (size_t)(equals - value)}, limit);
}

static conch_status parse_absolute(void *self, const char *value) {
  return parse_tolerance(self, CONCH_RULE_ABSOLUTE, value);
}

static conch_status parse_relative(void *self, const char *value) {
  return parse_tolerance(self, CONCH_RULE_RELATIVE, value);
}

static conch_status parse_ulp(void *self, const char *value) {
  return parse_tolerance(self, CONCH_RULE_ULP, value);
}

static conch_status parse_ignored(void *self, const char *value) {
  return add_rules(self, CONCH_RULE_IGNORE, conch_text_of(value), 0);
}

static conch_status parse(request *self, int argc, char **argv) {
  self->examples = DEFAULT_EXAMPLES;
  const conch_flag flags[] = {
      {"report", "FILE", "Write an HTML page with the findings and each quantity's histograms.",
       .text = &self->report},
      {"json", NULL, "Print the findings as JSON.", .boolean = &self->json},
      {"atol", "[LIST=]X",
       "Allow an absolute difference of X: in the tensors listed, as in 'Track_*,Vertex_z=1e-3', "
       "or else in all floating-point ones. Repeatable.",
       .parse = parse_absolute, .context = self},
      {"rtol", "[LIST=]X", "Allow X times the larger magnitude besides.", .parse = parse_relative,
       .context = self},
      {"ulp", "[LIST=]N", "Allow N units in the last place.", .parse = parse_ulp, .context = self},
      {"ignore", "LIST", "Leave these tensors out. Repeatable.", .parse = parse_ignored,
       .context = self},
      {"same-order", NULL, "Count it as a difference if events or ids come in another order.",
       .boolean = &self->same_order},
      {"first", "N", "Show the first N differences of each kind. By default, 5.",
       .integer = &self->examples, .most = MOST_EXAMPLES},
      {"devices", "ONE,OTHER", "Run MODEL on INPUT on both devices, and compare the results.",
       .text = &self->devices},
      {0}};
  conch_command_line line = {
      .usage =
          "conch compare A B, or conch compare {--devices ONE,OTHER | --modifier NAME} MODEL INPUT",
      .summary =
          "Compares two result files, bit for bit unless a tolerance is given. Events are "
          "matched by run, lumi and number, and collections by id, shared hits or z. The exit "
          "status is 0 if they are equal, 1 if not, and 2 after an error. The flags of `conch "
          "run` apply to both runs of --devices. --modifier alone runs a trigger without and with "
          "it.",
      .tables = (const conch_flag *const[]){flags, self->target.choice.flags,
                                            self->target.common.flags, self->target.flags, NULL},
      .operands = (const char *const[]){"A or MODEL", "B or INPUT", NULL},
      .excuses_last = &self->target.common.show_config};
  CONCH_TRY(conch_flags_parse(&line, argc, argv, &self->target.arena));
  self->help_shown = line.help_shown;
  memcpy(self->operands, line.operand_values, sizeof(self->operands));
  return CONCH_OK;
}

// Gives a side its own device, and a name that says so.
static conch_status vary_device(request *self, int side, const char **out_name) {
  conch_engine_options *engine = &self->target.common.engine;
  conch_text second = conch_text_of(self->devices), first = conch_text_cut(&second, ',');
  if (!first.size || !second.size || memchr(second.data, ',', second.size)) {
    return conch_invalid("--devices: '%s' is not two devices, as in cpu,opencl", self->devices);
  }
  if (engine->device_chosen) return conch_invalid("--devices does not go with --device");
  conch_text device = conch_text_trim(side == CONCH_A ? first : second);
  engine->device_chosen = true;
  CONCH_TRY(conch_status_wrap(conch_device_kind_parse(device, &engine->device), "--devices"));
  *out_name = conch_arena_printf(&self->target.arena, "the run on %.*s", CONCH_SHOW(device));
  return *out_name ? CONCH_OK : conch_out_of_memory();
}

// The first side runs without the modifiers, and so without a device for them to offload to.
static conch_status vary_modifiers(request *self, int side, const char **out_name) {
  conch_engine_options *engine = &self->target.common.engine;
  *out_name = conch_arena_printf(
      &self->target.arena, "the run %s %.*s%s", side == CONCH_A ? "without" : "with",
      CONCH_SHOW(engine->modifiers[0]), engine->modifier_count > 1 ? " and the others" : "");
  if (side == CONCH_A) {
    engine->modifier_count = 0;
    engine->device_chosen = false;
  }
  return *out_name ? CONCH_OK : conch_out_of_memory();
}

// A comparison of the CPU with itself would pass, and prove nothing.
static conch_status check_offload(const conch_target *target, const conch_target *other) {
  const conch_engine_options *engine = &target->common.engine;
  if (!target->tally || conch_trigger_tally_used_device(target->tally)) return CONCH_OK;
  bool offloads_more = conch_trigger_tally_count_offloaded(target->tally) >
                       conch_trigger_tally_count_offloaded(other->tally);
  if (!offloads_more && !(engine->device_chosen && engine->device != CONCH_DEVICE_CPU))
    return CONCH_OK;
  return conch_fail(CONCH_UNAVAILABLE,
                    "no producer ran on a device, so there is nothing to compare; `conch devices` "
                    "lists them, and --device chooses one");
}

static conch_status run_sides(request requests[CONCH_SIDES], conch_compare_sides *sides) {
  const char *names[CONCH_SIDES];
  for (int side = 0; side < CONCH_SIDES; side++)
    CONCH_TRY(
        (requests->devices ? vary_device : vary_modifiers)(&requests[side], side, &names[side]));
  conch_target *targets[] = {&requests[CONCH_A].target, &requests[CONCH_B].target};
  CONCH_TRY(
      conch_compare_sides_run(sides, targets, names, requests->operands[0], requests->operands[1]));
  CONCH_TRY(check_offload(targets[CONCH_A], targets[CONCH_B]));
  return check_offload(targets[CONCH_B], targets[CONCH_A]);
}

static conch_status open_sides(request requests[CONCH_SIDES], conch_compare_sides *sides) {
  const conch_target *target = &requests->target;
  const conch_engine_options *engine = &target->common.engine;
  if (requests->devices || engine->modifier_count) return run_sides(requests, sides);
  if (engine->device_chosen || engine->setting_count || engine->backend_setting_count ||
      target->repositories.count || engine->wanted_outputs || target->choice.most ||
      target->choice.event_count) {
    return conch_invalid("flags that choose or run a model need --devices or --modifier");
  }
  return conch_compare_sides_open(sides, requests->operands);
}

// Takes `rendered`, the status of what made the bytes, and clears these.
static conch_status deliver(conch_status rendered, conch_bytes *bytes, conch_sink *sink,
                            const char *name) {
  conch_status status = rendered ? rendered : conch_sink_write(sink, bytes->data, bytes->size);
  if (!status) status = conch_sink_commit(sink);
  conch_bytes_clear(bytes);
  return conch_status_wrap(status, "%s", name);
}

static conch_status print(const request *self, const conch_comparison *comparison) {
  for (size_t i = 0; i < comparison->warning_count; i++) {
    CONCH_LOG(&self->target.common.engine.logger, WARNING, "%s", comparison->warnings[i]);
  }
  conch_sink *output;
  CONCH_TRY(conch_status_wrap(conch_sink_open("-", &output), "standard output"));
  conch_bytes bytes = {0};
  conch_status status = self->json ? conch_render_json(comparison, &bytes)
                                   : conch_render_text(comparison, (size_t)self->examples, &bytes);
  status = deliver(status, &bytes, output, "standard output");
  conch_sink_close(output);
  return status;
}

static conch_status compare(const request *self, const conch_compare_sides *sides,
                            conch_sink *report, bool *out_different) {
  conch_compare_options options = {.files = {sides->files[CONCH_A], sides->files[CONCH_B]},
                                   .rules = self->rules,
                                   .rule_count = self->rule_count,
                                   .examples = (size_t)self->examples,
                                   .same_order = self->same_order,
                                   .plots = report != NULL,
                                   .csv = self->target.reading.csv,
                                   .logger = &self->target.common.engine.logger};
  conch_comparison *comparison;
  CONCH_TRY(conch_compare(&options, &comparison));
  *out_different = conch_comparison_verdict(comparison) == CONCH_DIFFERENT;
  conch_bytes page = {0};
  conch_status status =
      report ? deliver(conch_render_html(comparison, &page), &page, report, self->report)
             : CONCH_OK;
  if (!status) status = print(self, comparison);
  conch_comparison_free(comparison);
  return status;
}

// It is opened first, so that a long comparison does not end in a path that cannot be written.
static conch_status open_report(const request *self, conch_sink **out_report) {
  if (!self->report) return CONCH_OK;
  if (!strcmp(self->report, "-")) {
    return conch_invalid("--report needs a file, not standard output");
  }
  if (conch_would_overwrite(self->report, self->operands[0], &self->target.repositories,
                            self->operands[1])) {
    return conch_invalid("%s: the report would overwrite an input", self->report);
  }
  return conch_status_wrap(conch_sink_open(self->report, out_report), "%s", self->report);
}

static conch_status parse_and_compare(request requests[CONCH_SIDES], int argc, char **argv,
                                      bool *out_different) {
  for (int side = 0; side < CONCH_SIDES; side++) {
    CONCH_TRY(parse(&requests[side], argc, argv));
    if (requests[side].help_shown) return CONCH_OK;
  }
  conch_target *target = &requests->target;
  if (target->common.show_config) {
    CONCH_TRY(conch_target_load(target, requests->operands[0]));
    return conch_cli_show_config(target->config);
  }
  conch_interruption_handle();
  conch_compare_sides sides = {0};
  conch_sink *report = NULL;
  conch_status status = open_report(requests, &report);
  conch_interruption_watch_report(report);
  if (!status) status = open_sides(requests, &sides);
  if (!status) status = compare(requests, &sides, report, out_different);
  conch_interruption_watch_report(NULL);
  conch_sink_close(report);
  conch_compare_sides_close(&sides);
  return status;
}

int conch_cli_compare(int argc, char **argv, const conch_backend *const *backends) {
  request requests[CONCH_SIDES] = {0};
  bool different = false;
  for (int side = 0; side < CONCH_SIDES; side++) {
    conch_target_init(&requests[side].target, backends);
  }
  conch_status status = parse_and_compare(requests, argc, argv, &different);
  for (int side = 0; side < CONCH_SIDES; side++) conch_target_close(&requests[side].target);
  if (status) return conch_interruption_report(status);
  return different ? EXIT_DIFFERENT : 0;
}
