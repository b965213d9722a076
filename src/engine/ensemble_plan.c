#include "engine/ensemble_plan.h"

#define NONE SIZE_MAX

// What one model says of a tensor.
typedef struct claim {
  conch_text model;
  conch_dtype type;
  int64_t shape[CONCH_MAX_RANK + 1];  // -1, then the dims
  size_t rank;
  bool batched;
} claim;

// What is known of a tensor only while planning.
typedef struct source {
  size_t step;  // NONE for an input of the ensemble
  size_t scope;
  claim claim;
  const conch_memory_ops *memory;
} source;

typedef struct planner {
  conch_model *model;
  const conch_model_config *config;
  conch_ensemble_plan *plan;
  source *sources;  // by tensor
  conch_arena scratch;
} planner;

static conch_status in_step(conch_status status, const conch_ensemble_plan *plan, size_t step) {
  return conch_status_wrap(status, "step %zu (model '%.*s')", step + 1,
                           CONCH_SHOW(plan->steps[step].model));
}

// The graph.

static size_t find_tensor(const conch_ensemble_plan *plan, conch_text name) {
  for (size_t i = 0; i < plan->tensor_count; i++) {
    if (conch_text_equal(plan->tensors[i].name, name)) return i;
  }
  return NONE;
}

static conch_status add_tensor(planner *self, conch_text name, size_t step) {
  size_t twin = find_tensor(self->plan, name);
  if (twin != NONE) {
    return conch_invalid("ensemble tensor '%.*s' %s", CONCH_SHOW(name),
                         self->sources[twin].step == NONE
                             ? "is an input of the ensemble, so no step may write it"
                             : "can appear in an output map only once");
  }
  self->sources[self->plan->tensor_count].step = step;
  self->plan->tensors[self->plan->tensor_count++].name = name;
  return CONCH_OK;
}

static conch_status add_step(planner *self, const conch_config_step *declared, size_t index) {
  conch_ensemble_step *step = &self->plan->steps[index];
  conch_arena *arena = &self->model->arena;
  *step =
      (conch_ensemble_step){declared->model_name,
                            CONCH_MAX(declared->model_version, 0),
                            CONCH_ARENA_NEW(arena, conch_ensemble_port, declared->input_map_count),
                            CONCH_ARENA_NEW(arena, conch_ensemble_port, declared->output_map_count),
                            declared->input_map_count,
                            declared->output_map_count};
  if (!step->inputs || !step->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < step->output_count; i++) {
    step->outputs[i] = (conch_ensemble_port){declared->output_map[i].key, self->plan->tensor_count};
    CONCH_TRY(add_tensor(self, declared->output_map[i].value, index));
  }
  return CONCH_OK;
}

static conch_status connect_step(planner *self, const conch_config_step *declared, size_t index) {
  conch_ensemble_step *step = &self->plan->steps[index];
  for (size_t i = 0; i < step->input_count; i++) {
    conch_text name = declared->input_map[i].value;
    step->inputs[i] =
        (conch_ensemble_port){declared->input_map[i].key, find_tensor(self->plan, name)};
    if (step->inputs[i].tensor == NONE) {
      return conch_invalid("ensemble tensor '%.*s' is not connected: nothing writes it",
                           CONCH_SHOW(name));
    }
    conch_ensemble_tensor *tensor = &self->plan->tensors[step->inputs[i].tensor];
    tensor->readers = conch_arena_extend(&self->model->arena, tensor->readers, tensor->reader_count,
                                         sizeof(*tensor->readers));
    if (!tensor->readers) return conch_out_of_memory();
    tensor->readers[tensor->reader_count++] = index;
  }
  return CONCH_OK;
}

static conch_status connect_outputs(planner *self) {
  conch_ensemble_plan *plan = self->plan;
  for (size_t i = 0; i < self->config->output_count; i++) {
    conch_text name = self->config->output[i].name;
    plan->outputs[i] = find_tensor(plan, name);
    if (plan->outputs[i] == NONE) {
      return conch_invalid("output '%.*s' is not written by any step", CONCH_SHOW(name));
    }
    plan->tensors[plan->outputs[i]].on_host = true;
  }
  for (size_t i = 0; i < plan->tensor_count; i++) {
    const conch_ensemble_tensor *tensor = &plan->tensors[i];
    bool is_input = i < self->config->input_count;
    if (tensor->reader_count || (tensor->on_host && !is_input)) continue;
    return conch_invalid("ensemble %s '%.*s' is not used", is_input ? "input" : "tensor",
                         CONCH_SHOW(tensor->name));
  }
  return CONCH_OK;
}

static void supply(conch_ensemble_plan *plan, size_t tensor, size_t *supplied, size_t *ordered) {
  for (size_t i = 0; i < plan->tensors[tensor].reader_count; i++) {
    size_t step = plan->tensors[tensor].readers[i];
    if (++supplied[step] == plan->steps[step].input_count) plan->order[(*ordered)++] = step;
  }
}

static conch_status order_steps(planner *self) {
  conch_ensemble_plan *plan = self->plan;
  size_t *supplied = CONCH_ARENA_NEW(&self->scratch, size_t, plan->step_count), ordered = 0;
  if (!supplied) return conch_out_of_memory();
  for (size_t i = 0; i < self->config->input_count; i++) supply(plan, i, supplied, &ordered);
  for (size_t next = 0; next < ordered; next++) {
    const conch_ensemble_step *step = &plan->steps[plan->order[next]];
    for (size_t i = 0; i < step->output_count; i++) {
      supply(plan, step->outputs[i].tensor, supplied, &ordered);
    }
  }
  for (size_t i = 0; i < plan->step_count; i++) {
    if (supplied[i] == plan->steps[i].input_count) continue;
    return in_step(conch_invalid("it can never run: the steps that it needs form a cycle"), plan,
                   i);
  }
  return CONCH_OK;
}

static conch_status build_graph(planner *self) {
  const conch_model_config *config = self->config;
  const conch_config_step *steps = config->ensemble_scheduling->step;
  conch_ensemble_plan *plan = self->plan;
  conch_arena *arena = &self->model->arena;
  size_t count = plan->step_count = config->ensemble_scheduling->step_count;
  size_t tensors = config->input_count;
  for (size_t i = 0; i < count; i++) tensors += steps[i].output_map_count;
  plan->steps = CONCH_ARENA_NEW(arena, conch_ensemble_step, count);
  plan->order = CONCH_ARENA_NEW(arena, size_t, count);
  plan->tensors = CONCH_ARENA_NEW(arena, conch_ensemble_tensor, tensors);
  plan->outputs = CONCH_ARENA_NEW(arena, size_t, config->output_count);
  self->sources = CONCH_ARENA_NEW(&self->scratch, source, tensors);
  if (!plan->steps || !plan->order || !plan->tensors || !plan->outputs || !self->sources) {
    return conch_out_of_memory();
  }
  for (size_t i = 0; i < config->input_count; i++) {
    CONCH_TRY(add_tensor(self, config->input[i].name, NONE));
  }
  for (size_t i = 0; i < count; i++) CONCH_TRY(in_step(add_step(self, &steps[i], i), plan, i));
  for (size_t i = 0; i < count; i++) CONCH_TRY(in_step(connect_step(self, &steps[i], i), plan, i));
  CONCH_TRY(connect_outputs(self));
  return order_steps(self);
}

// Its models.

static claim make_claim(const conch_model_config *config, conch_dtype type, const int64_t *dims,
                        size_t rank, const conch_config_reshape *reshape) {
  claim made = {
      config->name, type, {-1}, reshape ? reshape->shape_count : rank, config->max_batch_size > 0};
  for (size_t i = 0; i < made.rank; i++) made.shape[1 + i] = reshape ? reshape->shape[i] : dims[i];
  return made;
}

// Steps meet the ensemble's own tensors in their reshaped form, and each other's as clients do.
#define OWN_CLAIM(config, io) \
  make_claim(config, (io)->data_type, (io)->dims, (io)->dims_count, (io)->reshape)
#define STEP_CLAIM(config, io) \
  make_claim(config, (io)->data_type, (io)->dims, (io)->dims_count, NULL)

static bool shapes_agree(const claim *a, const claim *b, bool with_batch) {
  size_t a_batch = with_batch && a->batched, b_batch = with_batch && b->batched;
  bool agree = a->rank + a_batch == b->rank + b_batch;
  for (size_t i = 0; agree && i < a->rank + a_batch; i++) {
    int64_t x = a->shape[i + !a_batch], y = b->shape[i + !b_batch];
    agree = x == y || x == -1 || y == -1;
  }
  return agree;
}

static conch_shape_text show_shape(const claim *of) {
  return conch_shape_show(of->shape + !of->batched, of->rank + of->batched);
}

// A model without a batch dimension may see that of another as its first.
static conch_status check_reader(const planner *self, size_t tensor, claim read) {
  const claim *written = &self->sources[tensor].claim;
  bool same_type = written->type == read.type;
  if (same_type && (shapes_agree(written, &read, false) || shapes_agree(written, &read, true))) {
    return CONCH_OK;
  }
  return conch_invalid(
      "ensemble tensor '%.*s': inconsistent %s: %s is inferred from model '%.*s' while %s is "
      "inferred from model '%.*s'",
      CONCH_SHOW(self->plan->tensors[tensor].name), same_type ? "shape" : "data type",
      same_type ? show_shape(written).text : conch_dtype_name(written->type),
      CONCH_SHOW(written->model), same_type ? show_shape(&read).text : conch_dtype_name(read.type),
      CONCH_SHOW(read.model));
}

static conch_status check_scope(const planner *self, size_t first, size_t other) {
  if (self->sources[first].scope == self->sources[other].scope) return CONCH_OK;
  return conch_invalid("'%.*s' and '%.*s' do not come from the responses of one decoupled step",
                       CONCH_SHOW(self->plan->tensors[first].name),
                       CONCH_SHOW(self->plan->tensors[other].name));
}

static conch_status check_all_mapped(const conch_ensemble_step *step,
                                     const conch_model_config *config) {
  for (size_t i = 0; i < config->input_count; i++) {
    bool mapped = config->input[i].optional;
    for (size_t k = 0; !mapped && k < step->input_count; k++) {
      mapped = conch_text_equal(step->inputs[k].name, config->input[i].name);
    }
    if (mapped) continue;
    return conch_invalid("input '%.*s' is not mapped to any ensemble tensor",
                         CONCH_SHOW(config->input[i].name));
  }
  return CONCH_OK;
}

static conch_status check_inputs(planner *self, conch_ensemble_step *step,
                                 const conch_model *model) {
  const conch_model_config *config = model->shown_config;
  for (size_t i = 0; i < step->input_count; i++) {
    conch_ensemble_port port = step->inputs[i];
    const conch_config_input *input = conch_config_find_input(config, port.name);
    if (!input) return conch_invalid("input_map: it has no input '%.*s'", CONCH_SHOW(port.name));
    CONCH_TRY(check_reader(self, port.tensor, STEP_CLAIM(config, input)));
    CONCH_TRY(check_scope(self, step->inputs[0].tensor, port.tensor));
    self->plan->tensors[port.tensor].on_host |=
        self->sources[port.tensor].memory != step->memory ||
        (size_t)(input - config->input) >= model->traits.device_input_count;
  }
  step->scope = self->sources[step->inputs[0].tensor].scope;
  return check_all_mapped(step, config);
}

// Its `bytes` stay those of the ensemble's own files.
static void mix_into(conch_hash *hash, const conch_hash *step) {
  char both[2 * sizeof(hash->hex)];
  memcpy(mempcpy(both, hash->hex, sizeof(hash->hex)), step->hex, sizeof(step->hex));
  conch_hash mixed = conch_hash_text((conch_text){both, sizeof(both)});
  memcpy(hash->hex, mixed.hex, sizeof(hash->hex));
}

// An output of the ensemble without a label file has the labels of the step that writes it.
static conch_status inherit_labels(planner *self, conch_ensemble_port port,
                                   const conch_model *step) {
  const conch_config_output *written = conch_config_find_output(step->config, port.name);
  conch_labels labels = step->labels[written - step->config->output];
  for (size_t i = 0; i < self->config->output_count; i++) {
    if (self->plan->outputs[i] == port.tensor && !self->config->output[i].label_filename.size)
      return conch_labels_copy(labels, &self->model->arena, &self->model->labels[i]);
  }
  return CONCH_OK;
}

static conch_status check_step(planner *self, size_t index, const conch_model *model) {
  conch_ensemble_step *step = &self->plan->steps[index];
  const conch_model_config *config = model->shown_config;
  if (config->max_batch_size && config->max_batch_size < self->config->max_batch_size) {
    return conch_invalid("its max_batch_size is %d, below the ensemble's %d",
                         config->max_batch_size, self->config->max_batch_size);
  }
  if (model->ensemble_depth == CONCH_DEEPEST_ENSEMBLE) return conch_ensemble_too_deep();
  self->model->ensemble_depth = CONCH_MAX(self->model->ensemble_depth, model->ensemble_depth + 1);
  step->decoupled = model->decoupled;
  if (model->instance_count) step->memory = conch_device_memory(&model->instances[0].device);
  self->model->takes_sequences |= model->takes_sequences;
  self->model->traits.stateful |= model->traits.stateful;
  mix_into(&self->model->hash, &model->hash);
  CONCH_TRY(check_inputs(self, step, model));
  for (size_t i = 0; i < step->output_count; i++) {
    conch_ensemble_port port = step->outputs[i];
    const conch_config_output *output = conch_config_find_output(config, port.name);
    if (!output) return conch_invalid("output_map: it has no output '%.*s'", CONCH_SHOW(port.name));
    self->sources[port.tensor] = (source){index, step->decoupled ? index + 1 : step->scope,
                                          STEP_CLAIM(config, output), step->memory};
    self->sources[port.tensor].claim.model = step->model;  // the model may go before the claim
    CONCH_TRY(inherit_labels(self, port, model));
  }
  return CONCH_OK;
}

static conch_status check_models(planner *self) {
  const conch_model_config *config = self->config;
  conch_ensemble_plan *plan = self->plan;
  for (size_t i = 0; i < config->input_count; i++) {
    self->sources[i].claim = OWN_CLAIM(config, &config->input[i]);
  }
  for (size_t i = 0; i < plan->step_count; i++) {
    const conch_ensemble_step *step = &plan->steps[plan->order[i]];
    conch_model *model;
    conch_status status =
        conch_engine_find(self->model->runtime->engine, step->model, step->version, &model);
    if (!status) status = check_step(self, plan->order[i], model);
    conch_model_release(model);
    CONCH_TRY(in_step(status, plan, plan->order[i]));
  }
  for (size_t i = 0; i < config->output_count; i++) {
    CONCH_TRY(check_reader(self, plan->outputs[i], OWN_CLAIM(config, &config->output[i])));
    CONCH_TRY(check_scope(self, plan->outputs[0], plan->outputs[i]));
    plan->output_scope = self->sources[plan->outputs[i]].scope;
  }
  return CONCH_OK;
}

conch_status conch_ensemble_plan_make(conch_model *model, conch_ensemble_plan *out_plan) {
  conch_model_config *config = model->config;
  planner self = {model, config, out_plan};
  conch_status status = build_graph(&self);
  if (!status) status = check_models(&self);
  conch_arena_clear(&self.scratch);
  CONCH_TRY(status);
  conch_config_transaction_policy policy = {out_plan->output_scope != 0};
  config->model_transaction_policy = conch_arena_copy(&model->arena, &policy, sizeof(policy));
  if (!config->model_transaction_policy) return conch_out_of_memory();
  if (!conch_config_is_cached(config) || !(policy.decoupled || model->takes_sequences)) {
    return CONCH_OK;
  }
  return conch_invalid("response_cache is not for an ensemble with decoupled or sequence steps");
}
