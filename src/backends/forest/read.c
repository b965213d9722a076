#include "backends/forest/read.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "backends/forest/formats/formats.h"
#include "base/file.h"
#include "base/float_mode.h"
#include "codec/compress.h"
#include "codec/encoding.h"

// Enough of a file's start to tell what it is.
enum { HEAD_SIZE = 1024 };
#define MAX_FILE_SIZE ((size_t)16 << 30)
#define MAX_UNPACKED_SIZE ((size_t)2 << 30)

typedef struct format {
  conch_status (*read)(conch_text content, conch_forest_builder *builder);
  const char *name;
  bool is_text;
  const char *refusal;  // for a format that has no reader
  // Files like this are seldom meant as forests, so another back end may know better.
  bool is_generic;
} format;

static format refuse(const char *refusal) {
  return (format){.refusal = refusal};
}

static format refuse_generic(const char *refusal) {
  return (format){.refusal = refusal, .is_generic = true};
}

static bool has_at(conch_text head, size_t offset, conch_text bytes) {
  return head.size >= offset + bytes.size && !memcmp(head.data + offset, bytes.data, bytes.size);
}

// Where `string` first is, or the end.
static size_t find(conch_text head, const char *string) {
  const char *found = memmem(head.data, head.size, string, strlen(string));
  return found ? (size_t)(found - head.data) : head.size;
}

static bool is_one_of(conch_text head, size_t offset, const char *bytes) {
  return offset < head.size && head.data[offset] && strchr(bytes, head.data[offset]);
}

// An object, the length of its first key, and at some point a key that every model has.
static bool is_ubjson(conch_text head) {
  return has_at(head, 0, CONCH_TEXT("{")) && is_one_of(head, 1, "iUIlL#") &&
         (has_at(head, 1, CONCH_TEXT("L\0\0\0")) || find(head, "learner") < head.size);
}

// Three small version numbers, then the types of thresholds and leaves.
static bool is_treelite(conch_text head) {
  return is_one_of(head, 0, "\2\3\4") && has_at(head, 1, CONCH_TEXT("\0\0\0")) &&
         has_at(head, 5, CONCH_TEXT("\0\0\0")) && has_at(head, 9, CONCH_TEXT("\0\0\0")) &&
         is_one_of(head, 12, "\2\3");
}

// Zeroed if it is none of these.
static format identify_binary(conch_text head) {
  if (conch_xgboost_is_legacy(head))
    return (format){conch_xgboost_read_legacy, "XGBoost legacy binary"};
  if (is_ubjson(head)) return (format){conch_xgboost_read_ubjson, "XGBoost UBJSON"};
  if (is_treelite(head)) return (format){conch_treelite_read, "Treelite checkpoint"};
  // Its first field is the version, and its first node names the operator.
  if (is_one_of(head, 0, "\x08") && find(head, "TreeEnsemble") < head.size)
    return (format){conch_onnx_read, "ONNX tree ensemble"};
  if ((is_one_of(head, 0, "\x80") && is_one_of(head, 1, "\2\3\4\5")) ||
      has_at(head, 0, CONCH_TEXT("ccopy_reg\n"))) {
    return refuse(
        "is a Python pickle; load it in Python, and call save_model() on an XGBoost or LightGBM "
        "booster, or treelite.sklearn.import_model(model).serialize(path) for scikit-learn");
  }
  if (has_at(head, 0, CONCH_TEXT("CBM1"))) {
    return refuse("is CatBoost's binary format; use save_model(path, format=\"json\")");
  }
  if (has_at(head, 0, CONCH_TEXT("root\0"))) {
    return refuse_generic("is a ROOT file; use the .weights.xml file that TMVA wrote");
  }
  if (has_at(head, 0, CONCH_TEXT("PK\3\4")))
    return refuse_generic("is a zip archive, not a forest");
  return (format){0};
}

// A key counts only before XGBoost's "learner", after which it could be a feature's name.
static format identify_json(conch_text head) {
  size_t learner = find(head, "\"learner\"");
  if (find(head, "\"num_tree_per_iteration\"") < learner) {
    return refuse("is LightGBM's JSON dump, as dump_model() writes; use save_model()");
  }
  if (find(head, "\"nodeid\"") < learner) {
    return refuse("is XGBoost's JSON dump, which lacks the objective; use save_model()");
  }
  static const char *const catboost_keys[] = {"\"ctr_data\"", "\"features_info\"", "\"model_info\"",
                                              "\"oblivious_trees\""};
  for (size_t i = 0; i < CONCH_COUNT_OF(catboost_keys); i++) {
    if (find(head, catboost_keys[i]) < learner)
      return (format){conch_catboost_read, "CatBoost JSON", .is_text = true};
  }
  return (format){conch_xgboost_read_json, "XGBoost JSON", .is_text = true,
                  .is_generic = learner == head.size};
}

static format identify_text(conch_text head) {
  head = conch_text_trim(head);
  if (!head.size) return refuse("is empty");
  if (is_one_of(head, 0, "{[")) return identify_json(head);
  if (conch_text_starts_with(head, "tree") && (head.size == 4 || is_one_of(head, 4, "\r\n \t"))) {
    return (format){conch_lightgbm_read, "LightGBM text", .is_text = true};
  }
  if (conch_text_starts_with(head, "booster[")) {
    return refuse("is XGBoost's text dump, which lacks the objective; use save_model()");
  }
  if (conch_text_starts_with(head, "version https://git-lfs")) {
    return refuse("is a Git LFS pointer, not the model itself; run `git lfs pull`");
  }
  if (is_one_of(head, 0, "<") && find(head, "<MethodSetup") < head.size)
    return (format){conch_tmva_read, "TMVA XML", .is_text = true};
  if (is_one_of(head, 0, "<") && find(head, "<PMML") < head.size)
    return refuse("is PMML; use the file that the model's trainer saves");
  if (is_one_of(head, 0, "<")) return refuse_generic("is XML or a web page, not a forest file");
  return refuse_generic(
      "is in none of the forest formats that conch reads: XGBoost's JSON, UBJSON and legacy "
      "binary, LightGBM's text, CatBoost's JSON, TMVA's XML, Treelite's checkpoint and ONNX's tree "
      "ensembles");
}

// The signs are ASCII, so dropping the zero bytes is enough to recognise UTF-16 or UTF-32.
static format identify(conch_text content) {
  conch_text head = {content.size ? content.data : "", CONCH_MIN(content.size, HEAD_SIZE)};
  format binary = identify_binary(head);
  if (binary.read || binary.refusal) return binary;
  if (conch_encoding_detect(&head) == CONCH_ENCODING_UTF8) return identify_text(head);
  char narrow[HEAD_SIZE];
  size_t size = 0;
  for (size_t i = 0; i < head.size; i++) {
    if (head.data[i]) narrow[size++] = head.data[i];
  }
  return identify_text((conch_text){narrow, size});
}

static conch_status read_as(const format *found, conch_text content, conch_arena *arena,
                            conch_forest_builder *builder) {
  if (!found->read) return conch_fail(CONCH_UNSUPPORTED, "%s", found->refusal);
  if (found->is_text) CONCH_TRY(conch_encoding_to_utf8(content, arena, &content));
  CONCH_TRY(conch_forest_builder_init(builder));
  builder->forest->format = found->name;
  return found->read(content, builder);
}

static conch_status read_unpacked(conch_text content, conch_forest **out_forest) {
  format found = identify(content);
  conch_arena arena = {0};
  conch_forest_builder builder = {0};
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = read_as(&found, content, &arena, &builder);
  if (!status) status = conch_forest_finish(&builder, out_forest);
  conch_float_mode_leave(mode);
  conch_forest_builder_clear(&builder);
  conch_arena_clear(&arena);
  return status;
}

static bool is_gzipped(conch_text content) {
  return has_at(content, 0, CONCH_TEXT("\x1f\x8b\x08"));
}

conch_status conch_forest_read(conch_text content, conch_forest **out_forest) {
  *out_forest = NULL;
  if (!is_gzipped(content)) return read_unpacked(content, out_forest);
  conch_bytes unpacked = {0};
  conch_status status =
      conch_decompress(CONCH_COMPRESSION_GZIP, content, MAX_UNPACKED_SIZE, &unpacked);
  if (!status) status = read_unpacked(conch_bytes_text(&unpacked), out_forest);
  conch_bytes_clear(&unpacked);
  return status;
}

conch_status conch_forest_read_file(const char *path, conch_forest **out_forest) {
  *out_forest = NULL;
  conch_text content;
  CONCH_TRY(conch_file_read(path, MAX_FILE_SIZE, &content));
  conch_status status = conch_forest_read(content, out_forest);
  conch_file_free(content);
  return conch_status_wrap(status, "%s", path);
}

// Any other graph is for ONNX Runtime, and so is one that takes a fixed number of rows.
static conch_forest_likeness judge_graph(const char *path) {
  conch_forest *forest;
  conch_status_free(conch_forest_read_file(path, &forest));
  bool suits = forest && forest->graph && forest->graph->takes_any_rows;
  conch_forest_free(forest);
  return suits ? CONCH_LIKE_A_FOREST : CONCH_UNLIKE_A_FOREST;
}

conch_forest_likeness conch_forest_judge_file(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // opening a pipe must not hang
  if (file < 0) return CONCH_UNLIKE_A_FOREST;
  char start[2 * HEAD_SIZE], unpacked[HEAD_SIZE];
  ssize_t size = pread(file, start, sizeof(start), 0);
  close(file);
  if (size < 0) return CONCH_UNLIKE_A_FOREST;
  conch_text head = {start, (size_t)size};
  if (is_gzipped(head))
    head = (conch_text){unpacked, conch_gzip_peek(head, unpacked, sizeof(unpacked))};
  format found = identify(head);
  if (found.read == conch_onnx_read) return judge_graph(path);
  if (found.is_generic || conch_text_ends_with(conch_text_of(path), ".onnx"))
    return CONCH_UNLIKE_A_FOREST;
  return found.read ? CONCH_LIKE_A_FOREST : CONCH_MEANT_AS_A_FOREST;
}
