// A client's files, as a model's folder inside a temporary one that only this user can enter.
#pragma once

#include "engine/control.h"

// `out_root` is for conch_upload_remove, also after a failure. Both paths are in `arena`.
conch_status conch_upload_write(conch_text model, const conch_override *override,
                                conch_arena *arena, const char **out_root, const char **out_folder);
// It may be NULL.
void conch_upload_remove(const char *root);
