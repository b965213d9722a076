#include "ort/runner.h"

#include <stdatomic.h>

conch_status conch_ort_runner_init(conch_ort_runner *runner, const conch_ort_session *session) {
  *runner = (conch_ort_runner){.session = session};
  return CONCH_ORT_CALL(session->ort, CreateRunOptions, &runner->options);
}

void conch_ort_runner_destroy(conch_ort_runner *runner) {
  if (runner->options) runner->session->ort->api.ReleaseRunOptions(runner->options);
}

void conch_ort_runner_set_interrupted(conch_ort_runner *runner, bool interrupted) {
  const conch_ort_api *api = &runner->session->ort->api;
  // They store a flag, and cannot fail.
  (interrupted ? api->RunOptionsSetTerminate : api->RunOptionsUnsetTerminate)(runner->options);
  // That flag is not atomic, and a late lowering could undo a later interrupt.
  atomic_thread_fence(memory_order_seq_cst);
}

static conch_status explain_refusal(const conch_ort_scope *scope) {
  if (scope->crowded_out) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                      "out of memory: other runs leave no room for a tensor of %zu bytes",
                      scope->memory_refused);
  }
  if (!scope->memory_refused) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                      "the run needs more memory than it may have (memory_limit_bytes is %zu)",
                      scope->memory_limit);
  }
  // The same input would fail again, so this is not a code that invites a retry.
  return conch_invalid(
      "the run needs more memory than it may have: a tensor of %zu bytes does not "
      "fit (memory_limit_bytes is %zu)",
      scope->memory_refused, scope->memory_limit);
}

conch_status conch_ort_run(conch_ort_runner *runner, conch_ort_values inputs,
                           conch_ort_values outputs) {
  const conch_ort_session *session = runner->session;
  const conch_ort_api *api = &session->ort->api;
  conch_ort_scope scope = session->run_scope;
  conch_ort_scope_enter(&scope);
  OrtStatus *failure = api->Run(session->handle, runner->options, inputs.names, inputs.values,
                                inputs.count, outputs.names, outputs.count, outputs.values);
  conch_ort_scope_leave();
  if (CONCH_LIKELY(!failure)) return CONCH_OK;
  // The scope cannot tell: ONNX Runtime gets over some refusals, and others fall on helper threads.
  if (!strstr(api->GetErrorMessage(failure), "std::bad_alloc")) {
    return conch_ort_fail(session->ort, failure);
  }
  api->ReleaseStatus(failure);
  return explain_refusal(&scope);
}
