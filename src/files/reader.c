#include "files/reader.h"

#include "base/float_mode.h"
#include "files/convert.h"
#include "files/npy_header.h"
#include "files/reader_format.h"

enum { DEFAULT_BATCH_BYTES = 512 << 10, SNIFFED_BYTES = 4096 };

conch_dtype conch_reader_type(const conch_reader *reader, const conch_tensor_spec *spec,
                              conch_dtype stored) {
  if (!conch_dtype_is_float(spec->type)) return spec->type;
  if (!stored) return reader->options.text_type ? reader->options.text_type : spec->type;
  return reader->options.native_types >> stored & 1 ? stored : spec->type;
}

conch_status conch_reader_sole_tensor(const conch_reader *reader,
                                      const conch_tensor_spec **out_spec) {
  *out_spec = conch_spec_sole(reader->options.tensors, reader->options.tensor_count);
  if (*out_spec) return CONCH_OK;
  return conch_invalid(
      "holds one tensor, but the model has %zu inputs; give them by name in an "
      ".npz or JSON file",
      reader->options.tensor_count);
}

static conch_status refuse_foreign(conch_text head) {
  static const struct {
    const char *magic, *kind;
  } foreign[] = {
      {"ARROW1", "an Arrow file"},
      {"\x89HDF", "an HDF5 file"},
      {"\xd0\xcf\x11\xe0", "an Excel workbook"},
      {"\x80\x04\x95", "a pickle"},
      {"\x80\x05\x95", "a pickle"},
      {"BZh91AY", "packed with bzip2"},
      {"\3757zXZ", "packed with xz"},
      {"\x28\xb5\x2f\xfd", "packed with zstd"},
  };
  bool is_root = head.size > 4 && !memcmp(head.data, "root", sizeof("root"));
  if (is_root || conch_text_starts_with(head, "PAR1\x15")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "is a %s file, which the `conch` of the Python package reads if its name "
                      "ends in .%s",
                      is_root ? "ROOT" : "Parquet", is_root ? "root" : "parquet");
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(foreign); i++) {
    if (!conch_text_starts_with(head, foreign[i].magic)) continue;
    return conch_fail(CONCH_UNSUPPORTED, "is %s; conch reads .npy, .npz, CSV and JSON",
                      foreign[i].kind);
  }
  return CONCH_OK;
}

// A CSV header may start with a bracket too, as in "[GeV] energy".
static bool looks_like_json(conch_text text) {
  if (text.data[0] != '[' && text.data[0] != '{') return false;
  conch_text rest = conch_text_trim((conch_text){text.data + 1, text.size - 1});
  static const char *const words[] = {"null", "true", "false", "NaN", "Infinity"};
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) {
    if (conch_text_starts_with(rest, words[i])) return true;
  }
  return !rest.size || text.data[0] == '{' || strchr("[]{\"-/0123456789", rest.data[0]);
}

// Such a file would otherwise be taken for CSV with a title, and get a puzzling error.
static conch_status refuse_decorated(conch_text text) {
  if (conch_text_starts_with(text, "```")) {
    return conch_invalid("is wrapped in a Markdown fence; remove the lines of ```");
  }
  bool comment = conch_text_starts_with(text, "//") || conch_text_starts_with(text, "/*");
  conch_text_cut(&text, '\n');
  text = conch_text_trim(text);
  if (!comment || !text.size || !looks_like_json(text)) return CONCH_OK;
  return conch_invalid("line 1: JSON may not have comments");
}

static conch_status choose_text_format(conch_reader *reader) {
  static const int64_t any_width = -1;
  static const conch_tensor_spec rows = {{"values", 6}, CONCH_TYPE_FP64, 1, &any_width};
  if (!reader->options.tensor_count) {
    reader->options.tensors = &rows;
    reader->options.tensor_count = 1;
    reader->contents = (conch_file_contents){&rows, 1, .text = true};
  }
  conch_text head;
  CONCH_TRY(conch_source_decode_text(&reader->source));
  CONCH_TRY(conch_source_peek(reader->source, SNIFFED_BYTES, &head));
  head.size = CONCH_MIN(head.size, (size_t)SNIFFED_BYTES);
  conch_text text = conch_text_trim(head);
  if (!text.size && head.size < SNIFFED_BYTES) return conch_invalid("is empty");
  if (memchr(head.data, '\0', head.size)) {
    return conch_fail(CONCH_UNSUPPORTED, "is binary, but neither .npy nor .npz");
  }
  CONCH_TRY(refuse_decorated(text));
  reader->format = text.size && looks_like_json(text) ? &conch_json_format : &conch_csv_format;
  return CONCH_OK;
}

static conch_status choose_format(conch_reader *reader) {
  conch_text head;
  CONCH_TRY(conch_source_peek(reader->source, 8, &head));
  if (conch_text_starts_with(head, "\x1f\x8b")) {
    CONCH_TRY(conch_source_inflate(&reader->source, true));
    CONCH_TRY(conch_source_peek(reader->source, 8, &head));
  }
  CONCH_TRY(refuse_foreign(head));
  if (conch_text_starts_with(head, CONCH_NPY_MAGIC)) {
    reader->format = &conch_npy_format;
  } else if (conch_text_starts_with(head, "PK\3\4") || conch_text_starts_with(head, "PK\5\6")) {
    reader->format = &conch_npz_format;
  } else if (conch_reader_is_raw(reader, head)) {
    reader->format = &conch_raw_format;
  }
  return reader->format ? CONCH_OK : choose_text_format(reader);
}

static conch_status start(conch_reader *reader, const char *path, const conch_region *region) {
  if (!reader->options.batch_bytes) reader->options.batch_bytes = DEFAULT_BATCH_BYTES;
  for (size_t i = 0; i < reader->options.tensor_count; i++) {
    if (reader->options.tensors[i].rank >= CONCH_MAX_RANK) {
      return conch_invalid("entries may have at most %d axes", CONCH_MAX_RANK - 1);
    }
  }
  CONCH_TRY(region ? conch_source_open_region(*region, &reader->source)
                   : conch_source_open(path, &reader->interrupted, &reader->source));
  CONCH_TRY(choose_format(reader));
  reader->state = conch_arena_calloc(&reader->arena, 1, reader->format->state_size);
  return reader->state ? reader->format->open(reader) : conch_out_of_memory();
}

static conch_status create(const char *path, const conch_region *region,
                           const conch_read_options *options, conch_reader **out_reader) {
  conch_reader *reader = conch_arena_create_owner(sizeof(*reader));
  if (!reader) return conch_out_of_memory();
  const char *name = strcmp(path, "-") ? path : "standard input";
  reader->options = *options;
  reader->name = conch_arena_printf(&reader->arena, "%s", name);
  conch_status status = reader->name ? start(reader, path, region) : conch_out_of_memory();
  if (status) {
    conch_reader_close(reader);
    return conch_status_wrap(status, "%s", name);
  }
  *out_reader = reader;
  return CONCH_OK;
}

conch_status conch_reader_open(const char *path, const conch_read_options *options,
                               conch_reader **out_reader) {
  return create(path, NULL, options, out_reader);
}

conch_status conch_reader_open_region(conch_region region, const char *name,
                                      const conch_read_options *options,
                                      conch_reader **out_reader) {
  return create(name, &region, options, out_reader);
}

void conch_reader_close(conch_reader *reader) {
  if (!reader) return;
  if (reader->state && reader->format->close) reader->format->close(reader);
  conch_source_close(reader->source);
  conch_arena_destroy_owner(reader);
}

conch_status conch_reader_take(conch_reader *reader, conch_file_batch *batch, bool *out_taken) {
  conch_arena_clear(&batch->arena);
  *batch = (conch_file_batch){0};
  *out_taken = false;
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = reader->format->take(reader, batch, out_taken);
  conch_float_mode_leave(mode);
  if (reader->source) atomic_store(&reader->progress, conch_source_progress(reader->source));
  return conch_status_wrap(status, "%s", reader->name);
}

conch_status conch_reader_decode(conch_reader *reader, conch_file_batch *batch) {
  if (!reader->format->decode) return CONCH_OK;
  return conch_status_wrap(reader->format->decode(reader, batch), "%s", reader->name);
}

conch_status conch_reader_read(conch_reader *reader, conch_file_batch *batch) {
  bool taken;
  do {
    CONCH_TRY(conch_reader_take(reader, batch, &taken));
    if (taken) CONCH_TRY(conch_reader_decode(reader, batch));
  } while (taken && !batch->entries);
  return CONCH_OK;
}

double conch_reader_progress(const conch_reader *reader) {
  return atomic_load(&reader->progress);
}

void conch_reader_interrupt(conch_reader *reader) {
  atomic_store(&reader->interrupted, true);
}

conch_text conch_reader_meta(const conch_reader *reader) {
  return reader->meta;
}

conch_file_contents conch_reader_contents(const conch_reader *reader) {
  return reader->contents;
}
