// An event loop on a thread of its own. Other threads reach it only by letter.
//
//   sleep -> read every ready socket -> deliver letters -> run chores (the writes) -> sleep
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/list.h"
#include "base/status.h"

typedef struct conch_loop conch_loop;

// Lives in its owner's memory, from the post until `deliver` is called on the loop's thread.
typedef struct conch_letter {
  void (*deliver)(struct conch_letter *letter);
  struct conch_letter *next;
} conch_letter;

// Work that is put off until the loop has nothing left to read, so that it is done once.
typedef struct conch_chore {
  void (*run)(struct conch_chore *chore);
  conch_link link;
  bool due;
} conch_chore;

conch_status conch_loop_create(conch_loop **out_loop);
// From another thread. Delivers what was posted, and waits until every connection and listener of
// the loop has been closed.
void conch_loop_destroy(conch_loop *loop);

// From any thread, and never delivered within the call. Letters keep their order, and all that
// arrive during a turn share one wake-up.
void conch_loop_post(conch_loop *loop, conch_letter *letter);
// From another thread: runs `function` on the loop's, and waits for it.
void conch_loop_call(conch_loop *loop, void (*function)(void *context), void *context);
bool conch_loop_is_current(const conch_loop *loop);

// The rest is for the loop's own thread.

// Neither minds whether the chore is due already.
void conch_loop_defer(conch_loop *loop, conch_chore *chore);
void conch_loop_forget(conch_loop *loop, conch_chore *chore);

// All of the loop's connections read into this one buffer, so that an idle one holds no memory.
enum { CONCH_READ_BUFFER_SIZE = 256 << 10 };
char *conch_loop_read_buffer(conch_loop *loop);

struct uv_loop_s *conch_loop_uv(conch_loop *loop);
