#include "engine/queue.h"

#include "base/clock.h"

// Bounds the search for requests of one shape in a long queue.
enum { MOST_PASSED_OVER = 1024 };
// A sweep for timeouts walks the whole queue while others wait for it, so a flood of them is dealt
// with in groups, and the rest between two sweeps grows with the walk.
#define SHORTEST_REST CONCH_MILLISECOND
#define REST_PER_REQUEST CONCH_MICROSECOND

static conch_queue_level *level_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_queue_level, link);
}

void conch_queue_init(conch_queue *queue, const conch_model_config *config, size_t most_requests,
                      size_t most_bytes) {
  *queue = (conch_queue){.config = config,
                         .most_requests = most_requests,
                         .most_bytes = most_bytes,
                         .smallest_preferred = config->max_batch_size,
                         .next_expiry = CONCH_NEVER};
  const conch_config_dynamic_batching *batching = config->dynamic_batching;
  for (size_t i = 0; batching && i < batching->preferred_batch_size_count; i++) {
    int64_t size = batching->preferred_batch_size[i];
    queue->smallest_preferred = CONCH_MIN(queue->smallest_preferred, size);
    queue->largest_preferred = CONCH_MAX(queue->largest_preferred, size);
  }
  if (!queue->largest_preferred) queue->largest_preferred = config->max_batch_size;
  // A stream that waits for its turn must not keep an earlier request from the instance.
  bool in_turn = batching && batching->preserve_ordering && conch_config_is_decoupled(config);
  queue->most_passed_over = in_turn ? 0 : MOST_PASSED_OVER;
}

void conch_queue_destroy(conch_queue *queue) {
  conch_arena_clear(&queue->level_memory);
}

static conch_config_queue_policy policy_for(const conch_config_dynamic_batching *batching,
                                            uint64_t priority) {
  const conch_config_queue_policy *policy = batching ? batching->default_queue_policy : NULL;
  for (size_t i = 0; batching && i < batching->priority_queue_policy_count; i++) {
    if (batching->priority_queue_policy[i].key == priority) {
      policy = batching->priority_queue_policy[i].value;
    }
  }
  return policy ? *policy : (conch_config_queue_policy){0};
}

static conch_queue_level *find_level(conch_queue *queue, uint64_t priority) {
  const conch_config_dynamic_batching *batching = queue->config->dynamic_batching;
  if (!batching || !batching->priority_levels) {
    priority = 0;
  } else if (priority == 0 || priority > batching->priority_levels) {
    priority = batching->default_priority_level;
  }
  conch_link *later = queue->levels.first;
  while (later && level_of(later)->priority < priority) later = later->next;
  if (later && level_of(later)->priority == priority) return level_of(later);

  conch_link *spare = conch_list_pop(&queue->spare_levels);
  conch_queue_level *level =
      spare ? level_of(spare) : CONCH_ARENA_NEW(&queue->level_memory, conch_queue_level, 1);
  if (!level) return NULL;
  level->priority = priority;
  level->policy = policy_for(batching, priority);
  conch_list_insert(&queue->levels, later, &level->link);
  return level;
}

bool conch_queue_compatible(const conch_queue *queue, const conch_ticket *a,
                            const conch_ticket *b) {
  for (size_t i = 0; i < queue->config->input_count; i++) {
    const conch_column *x = a->inputs[i], *y = b->inputs[i];
    if (!x || !y) {
      if (x != y) return false;
    } else if (queue->config->input[i].allow_ragged_batch ? x->type != y->type
                                                          : !conch_column_entries_alike(x, y)) {
      return false;
    }
  }
  return true;
}

static int64_t expiry_of(const conch_ticket *ticket) {
  return CONCH_MIN(ticket->times_out, ticket->request->deadline);
}

static void enter(conch_queue *queue, conch_ticket *ticket, conch_queue_level *level,
                  conch_list *line) {
  ticket->level = level;
  ticket->line = line;
  conch_list_append(line, &ticket->link);
  queue->count++;
  queue->bytes += ticket->bytes;
  queue->entries += ticket->entries;
  queue->next_expiry = CONCH_MIN(queue->next_expiry, expiry_of(ticket));
}

static void retire_if_empty(conch_queue *queue, conch_queue_level *level) {
  if (level->waiting.count || level->delayed.count) return;
  conch_list_remove(&queue->levels, &level->link);
  conch_list_append(&queue->spare_levels, &level->link);
}

static int64_t expiry_after(int64_t start, uint64_t timeout_us) {
  return timeout_us ? conch_time_after(start, timeout_us, CONCH_MICROSECOND) : CONCH_NEVER;
}

conch_status conch_queue_push(conch_queue *queue, conch_ticket *ticket) {
  if (queue->count) {
    if (queue->count >= queue->most_requests || queue->bytes + ticket->bytes > queue->most_bytes) {
      return conch_queue_full();
    }
    queue->mixed = queue->mixed || !conch_queue_compatible(queue, conch_queue_first(queue), ticket);
  }
  conch_queue_level *level = find_level(queue, ticket->request->priority);
  if (!level) return conch_out_of_memory();
  const conch_config_queue_policy *policy = &level->policy;
  if (policy->max_queue_size &&
      level->waiting.count + level->delayed.count >= policy->max_queue_size) {
    return conch_queue_full();
  }
  // A request's own timeout always counts, but cannot lengthen the model's.
  const conch_request *request = ticket->request;
  int64_t own = expiry_after(ticket->arrived - request->waited, request->timeout_us);
  if (own <= ticket->arrived && policy->timeout_action != CONCH_TIMEOUT_DELAY) {
    retire_if_empty(queue, level);
    return conch_timed_out();
  }
  ticket->times_out =
      CONCH_MIN(own, expiry_after(ticket->arrived, policy->default_timeout_microseconds));
  enter(queue, ticket, level, &level->waiting);
  return CONCH_OK;
}

void conch_queue_push_retry(conch_queue *queue, conch_ticket *ticket) {
  ticket->times_out = CONCH_NEVER;  // it did start in time
  queue->mixed = true;
  enter(queue, ticket, NULL, &queue->retries);
}

void conch_queue_remove(conch_queue *queue, conch_ticket *ticket) {
  if (!ticket->line) return;
  conch_list_remove(ticket->line, &ticket->link);
  if (ticket->level) retire_if_empty(queue, ticket->level);
  ticket->line = NULL;
  ticket->level = NULL;
  queue->bytes -= ticket->bytes;
  queue->entries -= ticket->entries;
  if (--queue->count == 0) {
    queue->mixed = false;
    queue->next_expiry = CONCH_NEVER;
  }
}

static conch_ticket *first_of_level(conch_link *link) {
  if (!link) return NULL;
  const conch_queue_level *level = level_of(link);
  return conch_ticket_of(level->waiting.first ? level->waiting.first : level->delayed.first);
}

conch_ticket *conch_queue_first(conch_queue *queue) {
  if (queue->retries.first) return conch_ticket_of(queue->retries.first);
  return first_of_level(queue->levels.first);
}

// The request that follows `ticket`, or the first if that is NULL.
static conch_ticket *after(conch_queue *queue, const conch_ticket *ticket) {
  if (!ticket) return conch_queue_first(queue);
  if (ticket->link.next) return conch_ticket_of(ticket->link.next);
  const conch_queue_level *level = ticket->level;
  if (!level) return first_of_level(queue->levels.first);
  if (ticket->line == &level->waiting && level->delayed.first) {
    return conch_ticket_of(level->delayed.first);
  }
  return first_of_level(level->link.next);
}

// The same, after ending or delaying the expired requests that stood there.
static conch_ticket *unexpired_after(conch_queue *queue, const conch_ticket *previous, int64_t now,
                                     conch_list *out_expired) {
  conch_ticket *ticket;
  while ((ticket = after(queue, previous)) && expiry_of(ticket) <= now) {
    conch_queue_level *level = ticket->level;
    if (ticket->request->deadline > now && level &&
        level->policy.timeout_action == CONCH_TIMEOUT_DELAY) {
      ticket->times_out = CONCH_NEVER;
      // Those behind it would only wait for its answer, a stream even with the instance it needs.
      if (queue->config->dynamic_batching->preserve_ordering) break;
      conch_list_remove(ticket->line, &ticket->link);
      ticket->line = &level->delayed;
      conch_list_append(ticket->line, &ticket->link);
    } else {
      conch_queue_remove(queue, ticket);
      conch_list_append(out_expired, &ticket->link);
    }
  }
  return ticket;
}

void conch_queue_expire(conch_queue *queue, int64_t now, conch_list *out_expired) {
  int64_t soonest = CONCH_NEVER;
  for (conch_ticket *ticket = NULL; (ticket = unexpired_after(queue, ticket, now, out_expired));) {
    soonest = CONCH_MIN(soonest, expiry_of(ticket));
  }
  queue->next_expiry = soonest;
  queue->rests_until = now + SHORTEST_REST + (int64_t)queue->count * REST_PER_REQUEST;
}

int64_t conch_queue_next_sweep(const conch_queue *queue) {
  return CONCH_MAX(queue->next_expiry, queue->rests_until);
}

static bool is_preferred(const conch_queue *queue, int64_t entries) {
  if (entries == queue->largest_preferred) return true;
  const conch_config_dynamic_batching *batching = queue->config->dynamic_batching;
  for (size_t i = 0; i < batching->preferred_batch_size_count; i++) {
    if (batching->preferred_batch_size[i] == entries) return true;
  }
  return false;
}

static int64_t oldest_arrival(const conch_queue *queue) {
  int64_t oldest = CONCH_NEVER;
  for (conch_link *link = queue->levels.first; link; link = link->next) {
    conch_link *heads[] = {level_of(link)->waiting.first, level_of(link)->delayed.first};
    for (size_t i = 0; i < CONCH_COUNT_OF(heads); i++) {
      if (heads[i]) oldest = CONCH_MIN(oldest, conch_ticket_of(heads[i])->arrived);
    }
  }
  return oldest;
}

size_t conch_queue_plan(conch_queue *queue, int64_t now, conch_list *out_expired,
                        int64_t *out_due) {
  *out_due = CONCH_NEVER;
  conch_ticket *first = unexpired_after(queue, NULL, now, out_expired);
  if (!first) return 0;
  const conch_config_dynamic_batching *batching = queue->config->dynamic_batching;
  int64_t most = queue->config->max_batch_size;
  if (!batching || most == 0 || !first->level) return 1;

  uint64_t delay = batching->max_queue_delay_microseconds;
  int64_t late_at =
      delay ? conch_time_after(oldest_arrival(queue), delay, CONCH_MICROSECOND) : CONCH_NEVER;
  bool late = now >= late_at;
  // Spares each arrival a walk through a long queue that is still too short.
  if (delay && !late && !queue->mixed && queue->entries < queue->smallest_preferred) {
    *out_due = late_at;
    return 0;
  }

  size_t walked = 0, marked = 0, passed_over = 0;
  int64_t entries = 0;
  conch_ticket *ticket = first, *last = NULL;
  for (; ticket; ticket = unexpired_after(queue, ticket, now, out_expired)) {
    if (last && queue->mixed && !conch_queue_compatible(queue, first, ticket)) {
      if (++passed_over > queue->most_passed_over) break;
      continue;
    }
    if (last && entries + ticket->entries > most) break;
    if (!marked && entries + ticket->entries > queue->largest_preferred) marked = walked;
    if (last) last->next_in_batch = ticket;
    last = ticket;
    entries += ticket->entries;
    walked++;
    if (is_preferred(queue, entries)) marked = walked;
    if (entries == most || (marked && !late && entries >= queue->largest_preferred)) break;
  }
  if (marked && !late) return marked;
  // With a whole batch's worth queued, the other shapes should not wait for this one to fill.
  bool blocked = ticket || (passed_over && queue->entries >= most);
  if (blocked || late || !delay || entries >= queue->largest_preferred) return walked;
  *out_due = late_at;
  return 0;
}
