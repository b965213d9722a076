#include "backends/trigger/producers.h"

#include "backends/trigger/expression.h"
#include "backends/trigger/names.h"
#include "base/clock.h"
#include "detector/event_layout.h"
#include "model/output_choice.h"

enum { LONGEST_TIMEOUT = 86400, WIDEST_ROW = 1 << 20 };

static const conch_statement *find_clause(const conch_definition *definition,
                                          conch_keyword keyword) {
  return conch_script_find(definition->statement->first_inside, keyword);
}

// The one about this input or output.
static const conch_statement *find_port_clause(const conch_definition *definition,
                                               conch_keyword keyword, conch_text name) {
  CONCH_EACH_STATEMENT(each, definition->statement->first_inside, keyword) {
    if (conch_text_equal(each->name, name)) return each;
  }
  return NULL;
}

// The model.

static conch_status read_setting(const conch_statement *clause, conch_arena *arena,
                                 conch_dependency_spec *spec) {
  conch_phrase body = clause->body;
  conch_setting *all =
      conch_arena_extend(arena, (void *)spec->settings, spec->setting_count, sizeof(*all));
  if (!all) return conch_out_of_memory();
  spec->settings = all;
  all[spec->setting_count].key = clause->name;
  CONCH_TRY(conch_phrase_expect(&body, "="));
  return conch_phrase_rest(&body, arena, &all[spec->setting_count++].value);
}

static conch_status read_server(conch_phrase body, conch_arena *arena,
                                conch_dependency_spec *spec) {
  conch_text *all =
      conch_arena_extend(arena, (void *)spec->servers, spec->server_count, sizeof(*all));
  if (!all) return conch_out_of_memory();
  spec->servers = all;
  return conch_phrase_rest(&body, arena, &all[spec->server_count++]);
}

static conch_status read_clause(const conch_statement *clause, conch_arena *arena,
                                conch_dependency_spec *spec) {
  conch_phrase body = clause->body;
  uint64_t version;
  double seconds;
  switch (clause->keyword) {
  case CONCH_KEY_MODEL: return conch_phrase_rest(&body, arena, &spec->name);
  case CONCH_KEY_SET: return read_setting(clause, arena, spec);
  case CONCH_KEY_SERVER: return read_server(body, arena, spec);
  case CONCH_KEY_OFFLOAD: spec->offload = true; break;
  case CONCH_KEY_FALLBACK: spec->falls_back = true; break;
  case CONCH_KEY_VERSION:
    CONCH_TRY(conch_phrase_count(&body, &version));
    if (!version || version > INT64_MAX)
      return conch_fail_at(clause->line, "no model has that version");
    spec->version = (int64_t)version;
    break;
  case CONCH_KEY_TIMEOUT:
    CONCH_TRY(conch_phrase_number(&body, &seconds));
    if (!(seconds >= 0.001 && seconds <= LONGEST_TIMEOUT))
      return conch_fail_at(clause->line, "a timeout is from 0.001 to %d seconds", LONGEST_TIMEOUT);
    spec->timeout = (int64_t)(seconds * (double)CONCH_SECOND);
    break;
  default: return CONCH_OK;
  }
  return conch_phrase_expect_end(&body);
}

static conch_status require_model(const conch_model_source *source, conch_definition *definition) {
  const conch_statement *statement = definition->statement;
  conch_producer *producer = definition->producer;
  conch_dependency_spec spec = {statement->name};
  for (const conch_statement *each = statement->first_inside; each; each = each->next)
    CONCH_TRY(read_clause(each, source->arena, &spec));
  if (!spec.server_count && (spec.falls_back || spec.timeout))
    return conch_fail_at(statement->line, "'fallback' and 'timeout' need a 'server'");
  producer->remote = spec.server_count > 0;
  producer->offloaded = spec.offload &= !producer->remote;
  return conch_status_wrap(conch_require(source, &spec, &producer->model), "line %d",
                           statement->line);
}

// Outputs.

static bool has_table(const conch_statement *input) {
  conch_phrase body = input->body;
  return conch_phrase_take(&body, "=") && conch_phrase_has(&body, "[");
}

// False if the dims are not those of a collection's tensor or of an event's.
static bool describe_for_events(const int64_t *dims, size_t rank, conch_event_tensor *tensor) {
  tensor->per_event = !rank || dims[0] >= 0;
  tensor->width = rank == 2 ? dims[1] : tensor->per_event && rank ? dims[0] : 0;
  return tensor->type != CONCH_TYPE_BYTES && rank <= (tensor->per_event ? 1 : 2) &&
         tensor->width <= WIDEST_ROW && (!rank || dims[rank - 1] != 0);
}

// The count of values in one row of a table; -1 if it varies.
static int64_t width_of_row(const conch_model_config *config, const int64_t *dims, size_t rank) {
  size_t skipped = !config->max_batch_size && rank;
  int64_t width;
  return conch_shape_count(dims + skipped, rank - skipped, &width) ? width : -1;
}

static bool describe_output(const conch_definition *definition, const conch_config_output *output,
                            conch_event_tensor *tensor) {
  tensor->type = output->data_type;
  if (!definition->producer->tabular)
    return describe_for_events(output->dims, output->dims_count, tensor) && tensor->width >= 0;
  int64_t width =
      width_of_row(definition->producer->model->config, output->dims, output->dims_count);
  tensor->per_event = !find_clause(definition, CONCH_KEY_FOR);
  tensor->width = width > 1 ? width : 0;
  if (tensor->type != CONCH_TYPE_FP64) tensor->type = CONCH_TYPE_FP32;
  return width > 0 && width <= WIDEST_ROW && output->data_type < CONCH_TYPE_BYTES &&
         output->data_type != CONCH_TYPE_FP16;
}

static conch_status name_output(conch_menu *menu, const conch_definition *definition,
                                const conch_statement *renaming, conch_text own,
                                const char **out_name) {
  if (renaming) {
    conch_phrase body = renaming->body;
    CONCH_TRY(conch_phrase_expect(&body, "as"));
    CONCH_TRY(conch_phrase_tensor(&body, menu->arena, out_name));
    return conch_phrase_expect_end(&body);
  }
  conch_text prefix = CONCH_TEXT("");
  const conch_statement *clause = find_clause(definition, CONCH_KEY_PREFIX);
  if (clause) {
    conch_phrase body = clause->body;
    CONCH_TRY(conch_phrase_name(&body, &prefix));
    CONCH_TRY(conch_phrase_expect_end(&body));
  }
  *out_name = conch_arena_printf(menu->arena, "%.*s%.*s", (int)prefix.size, prefix.data,
                                 (int)own.size, own.data);
  return *out_name ? CONCH_OK : conch_out_of_memory();
}

static conch_status add_output(conch_menu *menu, conch_definition *definition, size_t index) {
  conch_producer *producer = definition->producer;
  const conch_config_output *output = &producer->model->config->output[index];
  const conch_statement *renaming = find_port_clause(definition, CONCH_KEY_OUTPUT, output->name);
  const conch_product *echoed = conch_menu_find_product(menu, output->name);
  conch_event_tensor tensor = {.optional = true};
  bool usable = describe_output(definition, output, &tensor);
  if (renaming && !usable) {
    return conch_fail_at(renaming->line, "a menu cannot hold output '%s', of %s %s",
                         renaming->name.data, conch_dtype_name(output->data_type),
                         conch_shape_show(output->dims, output->dims_count).text);
  }
  if (!renaming && (!usable || producer->tabular || (echoed && echoed->is_label) ||
                    conch_text_starts_with(output->name, "_"))) {
    return CONCH_OK;
  }
  CONCH_TRY(name_output(menu, definition, renaming, output->name, &tensor.name));
  return conch_menu_add_product(menu, tensor, definition,
                                (renaming ? renaming : definition->statement)->line,
                                &producer->outputs[index]);
}

static conch_status check_ports(const conch_definition *definition) {
  const conch_model_config *config = definition->producer->model->config;
  for (const conch_statement *each = definition->statement->first_inside; each; each = each->next) {
    if ((each->keyword == CONCH_KEY_INPUT && !conch_config_find_input(config, each->name)) ||
        (each->keyword == CONCH_KEY_OUTPUT && !conch_config_find_output(config, each->name))) {
      return conch_fail_at(each->line, "model '%.*s' has no %s '%s'; its first is '%.*s'",
                           CONCH_SHOW(config->name), conch_keyword_names[each->keyword],
                           each->name.data,
                           CONCH_SHOW(each->keyword == CONCH_KEY_INPUT ? config->input->name
                                                                       : config->output->name));
    }
  }
  int line = definition->statement->line;
  if (conch_config_is_decoupled(config) || definition->producer->model->traits->stateful)
    return conch_fail_at(line, "model '%.*s' streams or keeps state, so it cannot be a producer",
                         CONCH_SHOW(config->name));
  if (definition->producer->tabular) {
    return find_clause(definition, CONCH_KEY_OUTPUT)
               ? CONCH_OK
               : conch_fail_at(line, "name a result, as in 'output %.*s as Jet.score'",
                               CONCH_SHOW(config->output->name));
  }
  if (find_clause(definition, CONCH_KEY_FOR))
    return conch_fail_at(line, "'for each' needs an input such as [pt, eta]");
  if (config->max_batch_size) return CONCH_OK;
  return conch_fail_at(line, "model '%.*s' needs a max_batch_size to take events",
                       CONCH_SHOW(config->name));
}

conch_status conch_producer_load(conch_menu *menu, const conch_model_source *source,
                                 conch_definition *definition) {
  conch_producer *producer = definition->producer;
  CONCH_TRY(require_model(source, definition));
  const conch_model_config *config = producer->model->config;
  if (!config->input_count || !config->output_count)
    return conch_fail_at(definition->statement->line,
                         "a producer's model needs inputs and outputs");
  CONCH_EACH_STATEMENT(each, definition->statement->first_inside, CONCH_KEY_INPUT)
    producer->tabular |= has_table(each);
  CONCH_TRY(check_ports(definition));
  producer->most_entries = config->max_batch_size ? config->max_batch_size : INT32_MAX;
  producer->feeds = CONCH_ARENA_NEW(menu->arena, conch_feed, config->input_count);
  producer->outputs = CONCH_ARENA_NEW(menu->arena, conch_product *, config->output_count);
  if (!producer->feeds || !producer->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < config->output_count; i++) CONCH_TRY(add_output(menu, definition, i));
  size_t *usual, usual_count;
  CONCH_TRY(conch_outputs_choose(config, NULL, menu->arena, &usual, &usual_count));
  for (size_t i = 0; i < usual_count; i++) {
    if (producer->outputs[usual[i]]) producer->outputs[usual[i]]->tensor.optional = false;
  }
  return CONCH_OK;
}

// Inputs.

static conch_status check_fit(const conch_event_tensor *given, const conch_event_tensor *wanted,
                              int line) {
  bool one_value =
      CONCH_MAX(given->width, 1) == 1 && CONCH_MAX(wanted->width, 1) == 1 && given->per_event;
  if (given->type == wanted->type && given->per_event == wanted->per_event &&
      (given->width == wanted->width || one_value || (wanted->width < 0 && given->width > 0))) {
    return CONCH_OK;
  }
  int64_t has[2], needs[2];
  size_t has_rank = conch_event_dims(given, has), needs_rank = conch_event_dims(wanted, needs);
  return conch_fail_at(line, "input '%s' takes %s %s, but '%s' is %s %s", wanted->name,
                       conch_dtype_name(wanted->type), conch_shape_show(needs, needs_rank).text,
                       given->name, conch_dtype_name(given->type),
                       conch_shape_show(has, has_rank).text);
}

static conch_status wire_product(conch_menu *menu, conch_definition *definition,
                                 const conch_config_input *input, const conch_statement *clause,
                                 conch_feed *feed) {
  int line = (clause ? clause : definition->statement)->line;
  conch_event_tensor wanted = {conch_arena_copy_text(menu->arena, input->name).data,
                               input->data_type, .optional = input->optional};
  const char *name = wanted.name;
  if (!name) return conch_out_of_memory();
  if (!describe_for_events(input->dims, input->dims_count, &wanted) || !input->dims_count) {
    if (input->optional && !clause) return CONCH_OK;
    return conch_fail_at(line, "a menu cannot feed input '%s', of %s %s", name,
                         conch_dtype_name(wanted.type),
                         conch_shape_show(input->dims, input->dims_count).text);
  }
  if (clause) {
    conch_phrase body = clause->body;
    CONCH_TRY(conch_phrase_expect(&body, "="));
    CONCH_TRY(conch_phrase_tensor(&body, menu->arena, &name));
    CONCH_TRY(conch_phrase_expect_end(&body));
  }
  feed->product = conch_menu_find_product(menu, conch_text_of(name));
  if (!feed->product && clause) return conch_fail_at(line, "there is no tensor '%s'", name);
  if (!feed->product) CONCH_TRY(conch_menu_add_product(menu, wanted, NULL, line, &feed->product));
  if (!feed->product->maker) feed->product->tensor.optional &= input->optional;
  if (!wanted.per_event && !input->allow_ragged_batch) definition->producer->most_entries = 1;
  return check_fit(&feed->product->tensor, &wanted, line);
}

conch_status conch_producer_wire(conch_menu *menu, conch_definition *definition) {
  conch_producer *producer = definition->producer;
  const conch_model_config *config = producer->model->config;
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    const conch_statement *clause = find_port_clause(definition, CONCH_KEY_INPUT, input->name);
    if (!producer->tabular) {
      CONCH_TRY(wire_product(menu, definition, input, clause, &producer->feeds[i]));
    } else if (clause && has_table(clause)) {
      producer->feeds[i].table = clause;
    } else if (clause || !input->optional) {
      return conch_fail_at((clause ? clause : definition->statement)->line,
                           "input '%.*s' needs a list such as [pt, eta] too",
                           CONCH_SHOW(input->name));
    }
  }
  return CONCH_OK;
}

static conch_status check_table(conch_producer *producer, const conch_config_input *input,
                                const conch_feed *feed) {
  const conch_model_config *config = producer->model->config;
  int64_t width = width_of_row(config, input->dims, input->dims_count);
  bool has_rows =
      config->max_batch_size || (input->dims_count && (input->dims[0] < 0 || input->dims[0] == 1));
  bool any_width = width < 0 && input->dims_count == (config->max_batch_size ? 1 : 2);
  if (!has_rows || (width != (int64_t)feed->column_count && !any_width) ||
      (input->data_type != CONCH_TYPE_FP32 && input->data_type != CONCH_TYPE_FP64)) {
    return conch_fail_at(feed->table->line,
                         "input '%s' takes %s %s, but is given rows of %zu numbers",
                         feed->table->name.data, conch_dtype_name(input->data_type),
                         conch_shape_show(input->dims, input->dims_count).text, feed->column_count);
  }
  if (!config->max_batch_size && input->dims[0] == 1) producer->most_entries = 1;
  return CONCH_OK;
}

static conch_status compile_table(conch_menu *menu, conch_producer *producer, conch_feed *feed) {
  conch_phrase body = feed->table->body;
  body.at += 2;
  do {
    if (feed->column_count && conch_phrase_has(&body, "]")) break;
    feed->columns = conch_arena_extend(menu->arena, feed->columns, feed->column_count,
                                       sizeof(conch_expression *));
    if (!feed->columns) return conch_out_of_memory();
    CONCH_TRY(conch_expression_parse(menu, &body, producer->each.measure ? &producer->each : NULL,
                                     CONCH_ANY_TYPE, &producer->waits,
                                     &feed->columns[feed->column_count++]));
  } while (conch_phrase_take(&body, ","));
  CONCH_TRY(conch_phrase_expect(&body, "]"));
  return conch_phrase_expect_end(&body);
}

static conch_status resolve_each(conch_menu *menu, conch_definition *definition) {
  conch_producer *producer = definition->producer;
  const conch_statement *clause = find_clause(definition, CONCH_KEY_FOR);
  if (!clause) return CONCH_OK;
  conch_phrase body = clause->body;
  CONCH_TRY(conch_phrase_expect(&body, "each"));
  CONCH_TRY(conch_menu_take_collection(menu, &body, &producer->waits, &producer->each));
  for (size_t i = 0; i < producer->model->config->output_count; i++) {
    const char *name = producer->outputs[i] ? producer->outputs[i]->tensor.name : NULL;
    if (!name || conch_text_equal(conch_event_collection(name), producer->each.base)) continue;
    return conch_fail_at(clause->line, "'%s' must be a field of %.*s, which has the objects", name,
                         CONCH_SHOW(producer->each.base));
  }
  return conch_phrase_expect_end(&body);
}

// Whether `consumer` can read an input where its maker's device leaves it.
static bool reads_in_place(const conch_producer *consumer, size_t input) {
  const conch_product *product = consumer->feeds[input].product;
  const conch_accelerator *device = consumer->model->device.accelerator;
  return device && input < consumer->model->traits->device_input_count && product->maker &&
         !product->maker->producer->tabular &&
         product->maker->producer->model->device.accelerator == device;
}

conch_status conch_producer_resolve(conch_menu *menu, conch_definition *definition) {
  conch_producer *producer = definition->producer;
  const conch_model_config *config = producer->model->config;
  CONCH_TRY(resolve_each(menu, definition));
  for (size_t i = 0; i < config->input_count; i++) {
    conch_feed *feed = &producer->feeds[i];
    if (feed->table) {
      CONCH_TRY(compile_table(menu, producer, feed));
      CONCH_TRY(check_table(producer, &config->input[i], feed));
    } else if (feed->product) {
      feed->product->used_on_host |= !reads_in_place(producer, i);
      CONCH_TRY(conch_menu_use_product(menu, feed->product, definition->statement->line,
                                       &producer->waits));
    }
  }
  definition->needs = producer->waits;
  conch_producer_set_add(&definition->needs, producer->index);
  return CONCH_OK;
}
