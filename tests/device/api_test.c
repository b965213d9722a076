// The drivers' constants that conch declares, against the makers' headers where they are installed.
#include "device/cuda/api.h"

#include "device/opencl/api.h"
#include "support/test.h"

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif
#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#define SAME_AS_CL(name, value) assert_int_equal(OPENCL_##name, CL_##name);
#define SAME_AS_CUDA(name, value) assert_int_equal(NV_##name, CUDA_##name);
#define SAME_AS_CU(name, value) assert_int_equal(NV_##name, CU_##name);

TEST(opencl) {
#if defined(CL_VERSION_1_2)
  CONCH_OPENCL_CONSTANTS(SAME_AS_CL)
#else
  skip();
#endif
}

TEST(cuda) {
#if defined(CUDA_VERSION)
  CONCH_CUDA_ERRORS(SAME_AS_CUDA)
  CONCH_CUDA_CONSTANTS(SAME_AS_CU)
  assert_int_equal(sizeof(conch_cuda_handle), sizeof(CUipcMemHandle));
#else
  skip();
#endif
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(opencl), cmocka_unit_test(cuda)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
