// Models' files: forests, ONNX graphs, conditions and menus. One of ours that loads is also run.
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "backends/forest/fast/plan.h"
#include "backends/forest/read.h"
#include "backends/forest/reference.h"
#include "backends/forest/shap/shap.h"
#include "backends/forest/values.h"
#include "backends/onnx/external_data.h"
#include "base/memory.h"
#include "fuzz/targets.h"

enum { WIDEST_FOREST = 4096, ROWS = 3, LONGEST_NAME = 60 };

// The tuned path must agree with the reference.
static void check_plan(const conch_forest *forest, const double *row, const double *expected) {
  static double margins[WIDEST_FOREST];
  conch_forest_plan *plan;
  conch_forest_scratch room = {0};
  if (!accepted(conch_forest_plan_create(forest, conch_cpu_detect_level(), &plan))) return;
  CHECK(accepted(conch_forest_plan_run(plan, &room, &(conch_forest_job){row, 1, true, margins})));
  for (size_t k = 0; k < forest->output_count; k++) {
    double found = conch_load_value(forest->sums_in_float32, margins, k);
    CHECK(found == expected[k] || (isnan(found) && isnan(expected[k])));
  }
  conch_forest_scratch_clear(&room);
  conch_forest_plan_free(plan);
}

static void explain(const conch_forest *forest, const double *row) {
  static double values[WIDEST_FOREST];
  conch_shap *shap;
  if (conch_shap_width(forest) > WIDEST_FOREST ||
      !accepted(conch_shap_create(forest, conch_cpu_detect_level(), &shap)))
    return;
  void *room = conch_malloc_aligned(conch_shap_scratch_size(shap));
  CHECK(room);
  conch_shap_explain(shap, row, false, room, values, false);
  conch_free(room);
  conch_shap_free(shap);
}

void fuzz_forest(conch_text input) {
  static double row[WIDEST_FOREST], margins[WIDEST_FOREST];
  conch_forest *forest;
  if (!accepted(conch_forest_read(input, &forest))) return;
  if (forest->feature_count <= WIDEST_FOREST && forest->output_count <= WIDEST_FOREST) {
    for (size_t i = 0; i < forest->feature_count; i++) row[i] = input.data[i % input.size] - 48;
    conch_forest_reference_margins(forest, row, margins);
    check_plan(forest, row, margins);
    explain(forest, row);
  }
  conch_forest_free(forest);
}

// Only our own look at the files that a graph names. The rest is ONNX Runtime's to read.
void fuzz_onnx(conch_text input) {
  conch_arena arena = {0};
  conch_ort_options options = {0};
  conch_onnx_external_data data;
  if (accepted(conch_onnx_find_external_data(as_file(input), &arena, &options, &data)))
    CHECK(!options.data_files || options.data_files[0][0] != '/');
  conch_arena_clear(&arena);
}

// One entry, with a few rows of small values wherever the size is free.
static void fill_input(const conch_config_input *input, conch_arena *arena, conch_column *column) {
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, input->dims_count + 1);
  size_t size = conch_dtype_size(input->data_type);
  CHECK(shape);
  shape[0] = 1;
  for (size_t i = 0; i < input->dims_count; i++) {
    shape[i + 1] = input->dims[i] < 0 ? ROWS : input->dims[i];
    size *= (size_t)shape[i + 1];
  }
  void *values = conch_arena_alloc(arena, size);
  CHECK(values);
  memset(values, 0x41, size);
  *column = (conch_column){input->name, input->data_type, input->dims_count + 1,
                           shape,       .data = values,   .size = size};
}

static void run_once(conch_model *model) {
  const conch_model_config *config = conch_model_get_config(model);
  conch_request *request = conch_request_create();
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, config->input_count);
  request->input_count = config->input_count;
  CHECK(request->inputs);
  for (size_t i = 0; i < config->input_count; i++)
    fill_input(&config->input[i], &request->arena, &request->inputs[i]);
  conch_response *response;
  if (accepted(conch_model_infer(model, request, &response))) conch_response_free(response);
  conch_request_release(request);
}

static void load_and_run(const char *folder) {
  conch_engine *engine = create_engine();
  conch_model *model;
  if (accepted(conch_engine_load_path(engine, folder, &model))) {
    run_once(model);
    conch_model_release(model);
  }
  conch_engine_destroy(engine);
}

static const char *write_model(const char *name, const char *backend) {
  scratch *folder = fuzz_folder();
  char *config = conch_arena_printf(&folder->arena, "backend: \"%s\"", backend);
  scratch_write(folder, conch_arena_printf(&folder->arena, "%s/config.pbtxt", name), config);
  scratch_write(folder, conch_arena_printf(&folder->arena, "%s/1", name), NULL);
  return scratch_path(folder, name);
}

// The input is "BACKEND/NAME", a line break, and the content of the table NAME.tsv.
void fuzz_conditions(conch_text input) {
  static const char *const backends[] = {"ecal", "hcal", "pixel"};
  static const char *folders[CONCH_COUNT_OF(backends)];
  conch_text backend = take_until(&input, "/"), name = take_until(&input, "\n");
  if (name.size > LONGEST_NAME || memchr(name.data, '/', name.size) ||
      memchr(name.data, '\0', name.size))
    return;
  for (size_t i = 0; i < CONCH_COUNT_OF(backends); i++) {
    if (!conch_text_is(backend, backends[i])) continue;
    if (!folders[i]) folders[i] = write_model(backends[i], backends[i]);
    conch_arena arena = {0};
    char *path = conch_arena_printf(&arena, "%s/1/%.*s.tsv", folders[i], (int)name.size, name.data);
    write_file(path, input);
    load_and_run(folders[i]);
    CHECK(unlink(path) == 0);
    conch_arena_clear(&arena);
  }
}

void fuzz_menu(conch_text input) {
  static const char *folder, *menu;
  if (!folder) {
    write_model("jets", "jets");
    folder = write_model("hlt", "trigger");
    menu = scratch_path(fuzz_folder(), "hlt/1/menu.hlt");
  }
  write_file(menu, input);
  load_and_run(folder);
}
