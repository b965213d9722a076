// What a driver reports is not enough: a device must also match plain C on the host, bit for bit.
#include "device/accelerator/known_answer.h"

#include "base/memory.h"
#include "device/accelerator/accelerator.h"
#include "device/dialect/types.h"

enum { PAIRS = 256, ANSWERS = PAIRS * KNOWN_ANSWER_COUNT };

static const char *const subjects[KNOWN_ANSWER_COUNT] = {
    [KNOWN_F32_MULTIPLY_ADD] = "a product and a sum of floats",
    [KNOWN_F32_DIVIDE] = "a quotient of floats",
    [KNOWN_F32_SQRT] = "a float's square root",
    [KNOWN_F32_DENORMAL] = "a denormal float",
    [KNOWN_F64_MULTIPLY_ADD] = "a product and a sum of doubles",
    [KNOWN_F64_DIVIDE] = "a quotient of doubles",
    [KNOWN_F64_SQRT] = "a double's square root",
    [KNOWN_F64_DENORMAL] = "a denormal double",
    [KNOWN_GROUP_SUM] = "a sum in shared memory",
};

static conch_status work_out(const conch_device *device, uint64_t *answers) {
  double operands[PAIRS + 1];
  for (uint64_t i = 0; i <= PAIRS; i++)
    operands[i] = from_bits_f64(bits_of_f64(1) | (i + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 12);
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(device, &queue));
  conch_device_span x = conch_enqueue_upload(queue, operands, sizeof(operands));
  conch_device_span result = conch_device_queue_result(queue, answers, ANSWERS * sizeof(*answers));
  CONCH_LAUNCH(queue, known_answer, conch_groups(1, 0, 0), x, (uint32_t)PAIRS, result,
               conch_shared(sizeof(uint32_t)));
  conch_status status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return status;
}

conch_status conch_accelerator_check(conch_accelerator *accelerator) {
  uint64_t *expected = conch_calloc(2 * (size_t)ANSWERS, sizeof(*expected));
  if (!expected) return conch_out_of_memory();
  uint64_t *given = expected + ANSWERS;
  conch_status status = work_out(&(conch_device){CONCH_DEVICE_CPU}, expected);
  if (!status) status = work_out(&accelerator->device, given);
  for (size_t i = 0; i < ANSWERS && !status; i++) {
    if (given[i] == expected[i]) continue;
    status = conch_fail(CONCH_UNAVAILABLE, "it fails the known-answer kernel on %s",
                        subjects[i % KNOWN_ANSWER_COUNT]);
  }
  conch_free(expected);
  return status;
}
