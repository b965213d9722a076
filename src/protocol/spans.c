#include "protocol/spans.h"

#include <inttypes.h>

#include "protocol/infer_rules.h"
#include "tensor/shared_memory.h"

conch_status conch_span_take_parameter(conch_span *span, const conch_parameter *parameter) {
  if (!conch_text_starts_with(parameter->key, "shared_memory_")) return CONCH_OK;
  if (conch_text_is(parameter->key, "shared_memory_offset")) {
    return conch_infer_parameter_as_count(parameter, &span->offset);
  }
  if (conch_text_is(parameter->key, "shared_memory_byte_size")) {
    span->has_size = true;
    return conch_infer_parameter_as_count(parameter, &span->size);
  }
  if (!conch_text_is(parameter->key, "shared_memory_region")) {
    return conch_invalid("unknown parameter '%.*s'", CONCH_SHOW(parameter->key));
  }
  if (parameter->kind != CONCH_PARAMETER_STRING) {
    return conch_invalid("parameter 'shared_memory_region' must be a string");
  }
  span->region_name = parameter->string;
  return CONCH_OK;
}

conch_status conch_spans_add(conch_spans *spans, const conch_span *span, conch_arena *arena) {
  if (!span->region_name.size && !span->size && !span->offset) return CONCH_OK;
  if (!span->region_name.size || !span->has_size) {
    return conch_invalid("'shared_memory_region' and 'shared_memory_byte_size' must come together");
  }
  conch_span *all = conch_arena_extend(arena, spans->all, spans->count, sizeof(*span));
  if (!all) return conch_out_of_memory();
  spans->all = all;
  all[spans->count++] = *span;
  return CONCH_OK;
}

static conch_status bind(conch_span *span, conch_regions *regions, conch_request *request) {
  if (!regions) return conch_regions_forbidden();
  CONCH_TRY(conch_regions_find(regions, span->region_name, &span->region));
  size_t available = span->region->size;
  if (span->offset > available || span->size > available - span->offset) {
    return conch_invalid("Invalid offset + byte size for shared memory region '%.*s': %" PRIu64
                         " + %" PRIu64 " is beyond its %zu bytes",
                         CONCH_SHOW(span->region_name), span->offset, span->size, available);
  }
  char *host = span->region->host ? (char *)span->region->host + span->offset : NULL;
  conch_buffer *on_device = host ? NULL : span->region;
  size_t start = host ? 0 : span->offset;
  if (span->is_output) {
    conch_wanted_output *output = &request->outputs[span->index];
    *output = (conch_wanted_output){output->name, host, span->size, on_device, start};
  } else {
    conch_column *input = &request->inputs[span->index];
    input->data = host;
    input->size = span->size;
    input->buffer = on_device;
    input->start = start;
  }
  return CONCH_OK;
}

conch_status conch_spans_bind(conch_spans *spans, conch_regions *regions, conch_request *request) {
  for (size_t i = 0; i < spans->count; i++) {
    conch_span *span = &spans->all[i];
    conch_status status = bind(span, regions, request);
    if (!status) continue;
    conch_text name =
        span->is_output ? request->outputs[span->index].name : request->inputs[span->index].name;
    return conch_status_wrap(status, "%s '%.*s'", span->is_output ? "output" : "input",
                             CONCH_SHOW(name));
  }
  return conch_spans_check(spans);
}

static bool holds_strings(const conch_span *span, const conch_request *request) {
  return !span->is_output && span->region->host &&
         request->inputs[span->index].type == CONCH_TYPE_BYTES;
}

size_t conch_spans_string_bytes(const conch_spans *spans, const conch_request *request) {
  size_t size = 0;
  for (size_t i = 0; i < spans->count; i++) {
    if (holds_strings(&spans->all[i], request)) size += spans->all[i].size;
  }
  return size;
}

size_t conch_spans_unaligned_bytes(const conch_spans *spans, const conch_request *request) {
  size_t size = 0;
  for (size_t i = 0; i < spans->count; i++) {
    const conch_span *span = &spans->all[i];
    if (span->is_output || holds_strings(span, request)) continue;
    const conch_column *input = &request->inputs[span->index];
    if ((uintptr_t)input->data & (conch_dtype_size(input->type) - 1)) size += span->size;
  }
  return size;
}

conch_status conch_spans_copy_strings(const conch_spans *spans, conch_request *request) {
  for (size_t i = 0; i < spans->count; i++) {
    if (!holds_strings(&spans->all[i], request)) continue;
    conch_column *input = &request->inputs[spans->all[i].index];
    input->data = conch_arena_copy(&request->arena, input->data, input->size);
    if (!input->data) return conch_out_of_memory();
  }
  return conch_spans_check(spans);
}

conch_status conch_spans_check(const conch_spans *spans) {
  for (size_t i = 0; i < spans->count; i++) {
    const conch_span *span = &spans->all[i];
    if (!span->region || !span->region->host || !conch_shared_memory_is_broken(span->region))
      continue;
    return conch_invalid(
        "shared memory region '%.*s' has shrunk or run out of room; unregister it and make another",
        CONCH_SHOW(span->region_name));
  }
  return CONCH_OK;
}

void conch_spans_release(conch_spans *spans) {
  for (size_t i = 0; i < spans->count; i++) conch_buffer_release(spans->all[i].region);
  *spans = (conch_spans){0};
}
