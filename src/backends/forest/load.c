#include "backends/forest/load.h"

#include "backends/forest/read.h"
#include "base/file.h"
#include "base/path.h"

static conch_status path_in_folder(const conch_model_source *source, conch_text name,
                                   const char **out_path) {
  return conch_path_inside(source->folder, name, source->arena, out_path);
}

// The one file in the folder that is most like a forest.
static conch_status search_folder(const conch_model_source *source, const char **out_path) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(source->folder, source->arena, &names, &count));
  conch_forest_likeness best = CONCH_UNLIKE_A_FOREST;
  const char *rival = NULL;
  for (size_t i = 0; i < count; i++) {
    const char *path;
    CONCH_TRY(path_in_folder(source, names[i], &path));
    conch_forest_likeness likeness = conch_forest_judge_file(path);
    if (likeness == CONCH_LIKE_A_FOREST && best == likeness) rival = path;
    if (likeness > best) *out_path = path;
    best = CONCH_MAX(best, likeness);
  }
  if (rival) {
    return conch_invalid("both %s and %s are forests; choose one with default_model_filename",
                         *out_path, rival);
  }
  if (best != CONCH_UNLIKE_A_FOREST) return CONCH_OK;
  if (count == 1) return path_in_folder(source, names[0], out_path);
  return conch_fail(CONCH_NOT_FOUND,
                    "%s: has no forest file, such as xgboost.model, xgboost.json, xgboost.ubj, "
                    "model.txt or checkpoint.tl",
                    source->folder);
}

static conch_status find_file(const conch_model_source *source,
                              const conch_forest_parameters *parameters, const char **out_path) {
  *out_path = source->file;
  if (source->file) return CONCH_OK;
  conch_text name = source->config->default_model_filename;
  if (!name.size) name = conch_text_of(parameters->file_name);
  if (name.size) return path_in_folder(source, name, out_path);
  for (const char *const *usual = conch_forest_file_names; *usual; usual++) {
    CONCH_TRY(path_in_folder(source, conch_text_of(*usual), out_path));
    if (conch_path_exists(*out_path)) return CONCH_OK;
  }
  return search_folder(source, out_path);
}

static conch_status limit_rounds(const conch_model_config *config,
                                 const conch_forest_parameters *parameters,
                                 const conch_logger *logger, conch_forest *forest) {
  uint32_t best = forest->best_round_count;
  if (parameters->best_rounds && !best) {
    return conch_invalid("max_rounds is 'best', but the file records no best_iteration");
  }
  if (parameters->max_rounds > forest->round_count) {
    CONCH_FOREST_WARN(logger, config, "max_rounds is %u, but the model has only %u rounds",
                      parameters->max_rounds, forest->round_count);
  }
  uint32_t limit = parameters->best_rounds ? best : parameters->max_rounds;
  if (limit && limit < forest->round_count && forest->leaves_are_divided) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "max_rounds is %u, but the model is a fixed average over all its %u rounds",
                      limit, forest->round_count);
  }
  if (limit) conch_forest_keep_rounds(forest, limit);
  if (best && best < forest->round_count) {
    CONCH_FOREST_WARN(logger, config,
                      "%u rounds are used, but its best_iteration is %u; set the parameter "
                      "max_rounds to 'best' to use only the first %u",
                      forest->round_count, best - 1, best);
  }
  return CONCH_OK;
}

static conch_status review(const conch_model_config *config,
                           const conch_forest_parameters *parameters, const conch_logger *logger,
                           const conch_forest *forest) {
  if (forest->unknown_key.data && parameters->allow_unknown_field == CONCH_NO) {
    return conch_invalid("has the unknown field '%.*s', and xgboost_allow_unknown_field is false",
                         CONCH_SHOW(forest->unknown_key));
  }
  if (forest->unknown_key.data && parameters->allow_unknown_field == CONCH_UNSAID) {
    CONCH_FOREST_WARN(logger, config, "the file's field '%.*s' is unknown, and ignored",
                      CONCH_SHOW(forest->unknown_key));
  }
  if (forest->category_names.size) {
    CONCH_FOREST_WARN(
        logger, config, "%s",
        "it was trained on a data frame's categories, so inputs other than data frames "
        "must hold their codes (0, 1, 2...), not their values");
  }
  return CONCH_OK;
}

conch_status conch_forest_load(const conch_model_source *source,
                               const conch_forest_parameters *parameters,
                               const conch_logger *logger, conch_forest **out_forest) {
  const char *path;
  conch_forest *forest;
  CONCH_TRY(find_file(source, parameters, &path));
  CONCH_TRY(conch_forest_read_file(path, &forest));
  conch_status status = review(source->config, parameters, logger, forest);
  if (!status) status = limit_rounds(source->config, parameters, logger, forest);
  if (status) {
    conch_forest_free(forest);
    return conch_status_wrap(status, "%s", path);
  }
  *out_forest = forest;
  return CONCH_OK;
}
