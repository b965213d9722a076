add_executable(llm_matrix_tool ${CMAKE_CURRENT_LIST_DIR}/matrix_tool.c)
target_link_libraries(llm_matrix_tool PRIVATE conch_llm)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # matrix_test.c again, with the AVX-512 kernels compiled for no level, on SIMDe. These objects
  # come before the library's, so the linker takes them instead.
  set(kernels ${PROJECT_SOURCE_DIR}/src/backends/llm/matrix/kernels)
  add_library(llm_matrix_emulated_kernels OBJECT ${CMAKE_CURRENT_LIST_DIR}/with_vnni.c
    ${kernels}/floats_avx512.c ${kernels}/codes_avx512vnni.c ${kernels}/prepare_avx2.c)
  target_include_directories(llm_matrix_emulated_kernels BEFORE PRIVATE ${CMAKE_CURRENT_LIST_DIR}/simde)
  target_compile_options(llm_matrix_emulated_kernels PRIVATE -O1 -g0 -Wno-psabi)
  target_compile_definitions(llm_matrix_emulated_kernels PRIVATE always_inline=unused CONCH_UNROLL=)

  add_executable(llm_matrix_emulated_test ${CMAKE_CURRENT_LIST_DIR}/../matrix_test.c)
  target_compile_definitions(llm_matrix_emulated_test PRIVATE EMULATED)
  target_link_libraries(llm_matrix_emulated_test PRIVATE llm_matrix_emulated_kernels llm_test_helpers)
  target_link_options(llm_matrix_emulated_test PRIVATE LINKER:--wrap=conch_cpu_has_vnni)
  add_test(NAME llm_matrix_emulated_test COMMAND llm_matrix_emulated_test)
  set_tests_properties(llm_matrix_emulated_test PROPERTIES TIMEOUT 300)
endif()
