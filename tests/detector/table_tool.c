// table_tool FILE NAME:TYPE...: reads a table, and writes each field's values as raw bytes.
#include <stdio.h>

#include "detector/table.h"

enum { MOST_FIELDS = 32 };

int main(int argc, char **argv) {
  if (argc < 3 || argc > MOST_FIELDS + 2) return 2;
  conch_table_field fields[MOST_FIELDS];
  size_t count = (size_t)argc - 2;
  for (size_t i = 0; i < count; i++) {
    char *type = argv[i + 2], *name = strsep(&type, ":");
    if (!type) return 2;
    fields[i] = (conch_table_field){name, conch_dtype_parse(conch_text_of(type))};
  }
  conch_table table;
  conch_status status = conch_table_read(argv[1], fields, count, &table);
  bool failed = status;
  if (status) fprintf(stderr, "%s\n", conch_status_message(status));
  for (size_t i = 0; !failed && i < count; i++) {
    failed = fwrite(conch_table_values(&table, i), conch_dtype_size(fields[i].type), table.rows,
                    stdout) != table.rows;
  }
  conch_status_free(status);
  conch_table_clear(&table);
  return failed;
}
