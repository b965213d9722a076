#include "model/feature_names.h"

#include "codec/json_reader.h"
#include "codec/json_writer.h"

#define KEY "conch_feature_names"

conch_status conch_feature_names_publish(const conch_model_traits *traits,
                                         conch_model_config *config, conch_arena *arena) {
  if (traits->category_names.size) {
    CONCH_TRY(conch_config_set_parameter(config, arena, CONCH_TEXT("conch_category_names"),
                                         traits->category_names));
  }
  if (!traits->feature_name_count) return CONCH_OK;
  conch_bytes text = {0};
  conch_json_writer json = {.out = &text};
  conch_json_begin_array(&json);
  for (size_t i = 0; i < traits->feature_name_count; i++)
    conch_json_write_text(&json, traits->feature_names[i]);
  conch_json_end_array(&json);
  conch_status status = conch_bytes_status(&text);
  if (!status)
    status = conch_config_set_parameter(config, arena, CONCH_TEXT(KEY), conch_bytes_text(&text));
  conch_bytes_clear(&text);
  return status;
}

conch_status conch_feature_names_recover(const conch_model_config *config, conch_arena *arena,
                                         conch_model_traits *out_traits) {
  conch_text text, *names = NULL;
  if (!conch_config_get_parameter(config, KEY, &text)) return CONCH_OK;
  size_t count = 0;
  conch_json_reader json = conch_json_read(text, arena);
  conch_json_enter_array(&json);
  while (conch_json_next_item(&json)) {
    names = conch_arena_extend(arena, names, count, sizeof(*names));
    if (!names) return conch_out_of_memory();
    conch_json_read_string(&json, &names[count++]);
  }
  CONCH_TRY(conch_status_wrap(conch_json_finish(&json), "the parameter '" KEY "'"));
  const conch_config_input *table = config->input_count == 1 ? config->input : NULL;
  if (!table || !table->dims_count || table->dims[table->dims_count - 1] != (int64_t)count) {
    return conch_invalid("the parameter '" KEY "' has %zu names, which is not the model's width",
                         count);
  }
  out_traits->feature_names = names;
  out_traits->feature_name_count = count;
  return CONCH_OK;
}
