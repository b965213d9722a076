#include "engine/labels.h"

#include "base/file.h"
#include "codec/encoding.h"

enum { LARGEST_LABEL_FILE = 256 << 20 };

conch_status conch_labels_read(const char *path, conch_arena *arena, conch_labels *out_labels) {
  conch_text content, text = {0};
  CONCH_TRY(conch_file_read(path, LARGEST_LABEL_FILE, &content));
  conch_status status = conch_encoding_to_utf8(content, arena, &text);
  if (!status && !(text = conch_arena_copy_text(arena, text)).data) status = conch_out_of_memory();
  conch_file_free(content);
  if (status) return conch_status_wrap(status, "%s", path);

  char line_end = memchr(text.data, '\n', text.size) ? '\n' : '\r';
  conch_labels labels = {0};
  while (text.size) {
    labels.lines = conch_arena_extend(arena, labels.lines, labels.count, sizeof(conch_text));
    if (!labels.lines) return conch_out_of_memory();
    conch_text line = conch_text_cut(&text, line_end);
    line.size -= conch_text_ends_with(line, "\r");
    labels.lines[labels.count++] = line;
  }
  *out_labels = labels;
  return CONCH_OK;
}

conch_status conch_labels_copy(conch_labels labels, conch_arena *arena, conch_labels *out_labels) {
  conch_text *lines = CONCH_ARENA_NEW(arena, conch_text, labels.count);
  if (!lines) return conch_out_of_memory();
  for (size_t i = 0; i < labels.count; i++) {
    lines[i] = conch_arena_copy_text(arena, labels.lines[i]);
    if (!lines[i].data) return conch_out_of_memory();
  }
  *out_labels = (conch_labels){lines, labels.count};
  return CONCH_OK;
}
