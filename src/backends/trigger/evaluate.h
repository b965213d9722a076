// Evaluates expressions for an event whose needed producers are done. Numbers are doubles, and sums
// run in the order of the rows. After a failure, which the event records, results mean nothing.
#pragma once

#include "backends/trigger/event.h"
#include "backends/trigger/expression.h"

// Of a value or a filter. It is worked out once.
double conch_event_value(conch_event *event, const conch_definition *definition);

// The count of a collection's objects. `out_rows` gets their rows, or NULL if they are all.
uint32_t conch_event_objects(conch_event *event, const conch_collection *collection,
                             const uint32_t **out_rows);

// For each of a collection's objects, or once if `collection` is NULL.
void conch_event_evaluate(conch_event *event, const conch_expression *expression,
                          const conch_collection *collection, double *out_values);

// An element of a host tensor of any type that expressions take.
double conch_number_at(const void *values, conch_dtype type, size_t index);
