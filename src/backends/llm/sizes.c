// The lengths of prompt, chunk and cache, from the options and what the model allows.
#include "backends/llm/options.h"

enum { GRAIN = 64, USUAL_CHUNK = 1024 };

static size_t round_down(size_t value, size_t multiple) {
  return value & ~(multiple - 1);
}

static size_t aligned(int64_t given) {
  return conch_round_up((size_t)given, GRAIN);
}

static conch_status refuse(const char *name, int64_t given, size_t needed, size_t limit) {
  return conch_invalid("%s is %zu, which needs %zu positions in all, but the model has %zu", name,
                       (size_t)given, needed, limit);
}

// `room` is what the prompt may take. Where that is little, the usual response takes half at most.
static size_t usual_prompt(const conch_llm_options *options, size_t room) {
  if (options->min_response_len < 0)
    room -= CONCH_MIN(options->usual_response_len, round_down(room / 2, GRAIN));
  return CONCH_MIN(options->usual_prompt_len, room < GRAIN ? room : round_down(room, GRAIN));
}

// Cuts the prompt into whole chunks, which may lengthen it, but not beyond `room`.
static conch_status plan_chunks(const conch_llm_options *options, size_t room,
                                conch_llm_sizes *sizes) {
  bool given = options->chunk_size >= 0;
  size_t chunk = given ? (size_t)options->chunk_size : USUAL_CHUNK;
  sizes->chunk = sizes->prompt;
  if (options->static_prefill || !chunk || chunk >= sizes->prompt) return CONCH_OK;
  if (chunk & (chunk - 1))
    return conch_invalid("PREFILL_CHUNK_SIZE is %zu, but must be a power of two", chunk);
  size_t usual_room = room;
  if (options->min_response_len < 0) usual_room -= CONCH_MIN(room, options->usual_response_len);
  usual_room = CONCH_MAX(usual_room, sizes->prompt);
  while (!given && conch_round_up(sizes->prompt, chunk) > usual_room) chunk /= 2;
  size_t longer = conch_round_up(sizes->prompt, chunk);
  if (options->max_prompt_len < 0 && longer > usual_room) {
    longer = round_down(sizes->prompt, chunk);
  } else if (longer > room) {
    return conch_invalid(
        "PREFILL_CHUNK_SIZE is %zu, which rounds MAX_PROMPT_LEN up to %zu, but the model has room "
        "for %zu",
        chunk, longer, room);
  }
  sizes->prompt = longer;
  sizes->chunk = chunk;
  return CONCH_OK;
}

conch_status conch_llm_plan_sizes(const conch_llm_options *options, size_t model_positions,
                                  conch_llm_sizes *out_sizes) {
  int64_t prompt = options->max_prompt_len, response = options->min_response_len;
  size_t limit = model_positions ? model_positions : SIZE_MAX;
  size_t reserved = response < 0 ? 0 : aligned(response);
  if (reserved >= limit) return refuse("MIN_RESPONSE_LEN", response, reserved + GRAIN, limit);
  size_t room = limit - reserved;
  conch_llm_sizes sizes = {.prompt = prompt < 0 ? usual_prompt(options, room) : aligned(prompt)};
  if (sizes.prompt > room) {
    conch_status status = refuse("MAX_PROMPT_LEN", prompt, sizes.prompt + reserved, limit);
    return reserved ? conch_status_wrap(status, "with MIN_RESPONSE_LEN %zu", (size_t)response)
                    : status;
  }
  CONCH_TRY(plan_chunks(options, room, &sizes));
  if (response < 0) reserved = CONCH_MIN(options->usual_response_len, limit - sizes.prompt);
  sizes.positions = sizes.prompt + reserved;
  *out_sizes = sizes;
  return CONCH_OK;
}
