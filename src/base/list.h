// An intrusive doubly linked list. Zeroed, it is empty.
#pragma once

#include <stddef.h>

typedef struct conch_link {
  struct conch_link *previous, *next;
} conch_link;

typedef struct conch_list {
  conch_link *first, *last;
  size_t count;
} conch_list;

// Inserts before `position`, or at the end if that is NULL.
static inline void conch_list_insert(conch_list *list, conch_link *position, conch_link *link) {
  link->next = position;
  link->previous = position ? position->previous : list->last;
  *(link->previous ? &link->previous->next : &list->first) = link;
  *(position ? &position->previous : &list->last) = link;
  list->count++;
}

static inline void conch_list_append(conch_list *list, conch_link *link) {
  conch_list_insert(list, NULL, link);
}

static inline void conch_list_remove(conch_list *list, conch_link *link) {
  conch_link *previous = link->previous, *next = link->next;
  if (previous) previous->next = next;
  if (next) next->previous = previous;
  if (!previous) list->first = next;
  if (!next) list->last = previous;
  *link = (conch_link){0};
  list->count--;
}

// Removes and returns the first link, or NULL.
static inline conch_link *conch_list_pop(conch_list *list) {
  conch_link *link = list->first;
  if (link) conch_list_remove(list, link);
  return link;
}
