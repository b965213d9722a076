// Small files of every format, and a way to read one to its end.
#pragma once

#include "files/reader.h"
#include "files/writer.h"

// Three tensors of events: "hits" UINT16 [-1,2], "cloud" FP32 [2,-1] and "tag" BYTES [1].
enum { EVENT_TENSORS = 3 };
extern const conch_tensor_spec event_specs[EVENT_TENSORS];
void make_events(int64_t count, conch_arena *arena, conch_column *out_columns);

// A folder that lasts as long as the test program, and paths in it.
int sample_set_up(void **state);
int sample_tear_down(void **state);
size_t sample_file_count(void);
const char *sample_path(const char *name);
const char *sample_write(const char *name, conch_text content);
conch_text sample_read(const char *name, conch_arena *arena);

// Writes the first `count` columns to "output", `step` entries at a time.
conch_status write_in_steps(conch_file_format format, const conch_tensor_spec *specs,
                            const conch_column *columns, size_t count, int64_t step);

// Appends the name, type, shape and bytes of each entry's tensors, which batching cannot change.
void digest_columns(const conch_column *columns, size_t count, conch_bytes *out);
// The same for a whole file. Every batch must be a valid one.
conch_status digest_file(const char *path, const conch_read_options *options, conch_bytes *out);
