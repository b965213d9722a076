#include "files/samples.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "files/convert.h"
#include "support/test.h"

const conch_tensor_spec event_specs[EVENT_TENSORS] = {
    {{"hits", 4}, CONCH_TYPE_UINT16, 2, (const int64_t[]){-1, 2}, .ragged = true},
    {{"cloud", 5}, CONCH_TYPE_FP32, 2, (const int64_t[]){2, -1}, .ragged = true},
    {{"tag", 3}, CONCH_TYPE_BYTES, 1, (const int64_t[]){1}},
};

void make_events(int64_t count, conch_arena *arena, conch_column *out_columns) {
  uint64_t seed = 1;
  for (size_t i = 0; i < EVENT_TENSORS; i++) {
    const conch_tensor_spec *spec = &event_specs[i];
    int64_t *shapes = CONCH_ARENA_NEW(arena, int64_t, count * spec->rank);
    require(shapes);
    conch_bytes values = {0};
    for (int64_t *shape = shapes; shape < shapes + count * spec->rank; shape += spec->rank) {
      int64_t elements = 1;
      for (size_t axis = 0; axis < spec->rank; axis++) {
        shape[axis] = spec->dims[axis] < 0 ? (int64_t)(test_random(&seed) % 3) : spec->dims[axis];
        elements *= shape[axis];
      }
      while (elements--) {
        uint16_t number = (uint16_t)test_random(&seed);
        if (i == 0) conch_bytes_append(&values, &number, sizeof(number));
        if (i == 1) conch_bytes_append(&values, &(float){(float)number / 7}, sizeof(float));
        if (i == 2) {
          conch_element_append_string(&values, (conch_text){"\"\u00e9,\\", number % 2 * 5});
        }
      }
    }
    out_columns[i] = (conch_column){.name = spec->name, .type = spec->type, .size = values.size};
    out_columns[i].data = conch_arena_copy(arena, values.data, values.size);
    conch_bytes_clear(&values);
    assert_ok(conch_column_shape_each(&out_columns[i], count, shapes, spec->rank, arena));
  }
}

static char folder[] = "/tmp/conch-test-XXXXXX";

int sample_set_up(void **state) {
  (void)state;
  return !mkdtemp(folder);
}

int sample_tear_down(void **state) {
  (void)state;
  unlink(sample_path("input"));
  unlink(sample_path("output"));
  return rmdir(folder);
}

size_t sample_file_count(void) {
  DIR *listing = opendir(folder);
  require(listing);
  size_t count = 0;
  for (struct dirent *entry; (entry = readdir(listing));) count += entry->d_type != DT_DIR;
  closedir(listing);
  return count;
}

const char *sample_path(const char *name) {
  static char path[sizeof(folder) + 32];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  return path;
}

const char *sample_write(const char *name, conch_text content) {
  const char *path = sample_path(name);
  unlink(path);  // truncating would make the file system flush it
  int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
  require(descriptor >= 0 &&
          write(descriptor, content.data, content.size) == (ssize_t)content.size);
  close(descriptor);
  return path;
}

conch_text sample_read(const char *name, conch_arena *arena) {
  conch_text content;
  assert_ok(conch_file_read(sample_path(name), 1 << 24, &content));
  conch_text copy = conch_arena_copy_text(arena, content);
  conch_file_free(content);
  return copy;
}

static conch_status write_slices(conch_writer *writer, const conch_column *columns, size_t count,
                                 int64_t step, conch_arena *arena) {
  for (int64_t first = 0; first < columns->shape[0]; first += step) {
    conch_column slices[EVENT_TENSORS];
    for (size_t i = 0; i < count; i++) {
      int64_t entries = CONCH_MIN(step, columns->shape[0] - first);
      CONCH_TRY(conch_column_slice(&columns[i], first, entries, arena, &slices[i]));
    }
    CONCH_TRY(conch_writer_write(writer, slices));
  }
  return conch_writer_finish(writer, CONCH_TEXT("{\"made\":\"\u00e9\"}"));
}

conch_status write_in_steps(conch_file_format format, const conch_tensor_spec *specs,
                            const conch_column *columns, size_t count, int64_t step) {
  conch_writer *writer;
  CONCH_TRY(conch_writer_open(sample_path("output"), format, specs, count, &writer));
  conch_arena arena = {0};
  conch_status status = write_slices(writer, columns, count, step, &arena);
  conch_arena_clear(&arena);
  conch_writer_close(writer);
  return status;
}

void digest_columns(const conch_column *columns, size_t count, conch_bytes *out) {
  conch_arena arena = {0};
  for (int64_t entry = 0; count && entry < columns->shape[0]; entry++) {
    for (size_t i = 0; i < count; i++) {
      conch_column one;
      conch_status status = conch_column_slice(&columns[i], entry, 1, &arena, &one);
      out->failed |= status != NULL;
      conch_status_free(status);
      if (out->failed) break;
      conch_bytes_append_text(out, columns[i].name);
      conch_bytes_append_char(out, (char)one.type);
      conch_bytes_append(out, one.shape, one.rank * sizeof(*one.shape));
      conch_bytes_append(out, one.data, one.size);
    }
  }
  conch_arena_clear(&arena);
}

conch_status digest_file(const char *path, const conch_read_options *options, conch_bytes *out) {
  conch_reader *reader;
  out->size = 0;
  CONCH_TRY(conch_reader_open(path, options, &reader));
  conch_file_batch batch = {0};
  conch_status status;
  while (!(status = conch_reader_read(reader, &batch)) && batch.entries) {
    for (size_t i = 0; i < batch.column_count; i++) {
      assert_ok(conch_column_check(&batch.columns[i]));
      assert_int_equal(conch_column_entries(&batch.columns[i]), batch.entries);
    }
    digest_columns(batch.columns, batch.column_count, out);
  }
  conch_arena_clear(&batch.arena);
  conch_reader_close(reader);
  return status ? status : conch_bytes_status(out);
}
