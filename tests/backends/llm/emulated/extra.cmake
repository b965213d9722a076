# matrix_test.c and logits_tool.c again, with the AVX-512 kernels compiled for no level, on SIMDe.
# These objects come before the library's, so the linker takes them instead.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR CONCH_SANITIZE)
  return()
endif()

set(llm ${PROJECT_SOURCE_DIR}/src/backends/llm)
add_library(llm_emulated_kernels OBJECT ${CMAKE_CURRENT_LIST_DIR}/processor.c
  ${llm}/matrix/kernels/floats_avx512.c ${llm}/matrix/kernels/codes_avx512.c
  ${llm}/matrix/kernels/codes_avx512vnni.c ${llm}/matrix/kernels/prepare_avx2.c
  ${llm}/stateful/kernels/level_avx512.c)
target_include_directories(llm_emulated_kernels BEFORE PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_compile_options(llm_emulated_kernels PRIVATE -O1 -g0 -Wno-psabi)
target_compile_definitions(llm_emulated_kernels PRIVATE always_inline=unused CONCH_KEEP_LOOPS)
target_link_options(llm_emulated_kernels INTERFACE
  LINKER:--wrap=conch_cpu_has_vnni,--wrap=conch_cpu_choose_level)

add_executable(llm_logits_emulated_tool ${CMAKE_CURRENT_LIST_DIR}/../logits_tool.c)
target_link_libraries(llm_logits_emulated_tool PRIVATE llm_emulated_kernels conch_llm)

add_executable(llm_matrix_emulated_test ${CMAKE_CURRENT_LIST_DIR}/../matrix_test.c)
target_compile_definitions(llm_matrix_emulated_test PRIVATE EMULATED)
target_link_libraries(llm_matrix_emulated_test PRIVATE llm_emulated_kernels llm_test_helpers)
add_test(NAME llm_matrix_emulated_test COMMAND llm_matrix_emulated_test)
add_test(NAME llm_matrix_emulated_vnni_test COMMAND llm_matrix_emulated_test)
set_tests_properties(llm_matrix_emulated_vnni_test PROPERTIES ENVIRONMENT WITH_VNNI=1)
