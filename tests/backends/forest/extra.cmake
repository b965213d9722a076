target_link_libraries(forest_backend_test PRIVATE conch_engine)

# fast_test.c again, with the kernels of every SIMD level compiled for no level, on SIMDe. These
# objects come before the library's, so the linker takes them instead.
set(kernels ${PROJECT_SOURCE_DIR}/src/backends/forest/fast/kernels)
add_library(forest_emulated_kernels OBJECT
  ${kernels}/level_avx2.c ${kernels}/level_avx512.c ${kernels}/level_avx512vbmi.c)
target_include_directories(forest_emulated_kernels BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/simde)
target_compile_options(forest_emulated_kernels PRIVATE -O1 -g0 -Wno-psabi)
# Inlining emulated instructions into unrolled kernels would make them ten times slower to compile.
target_compile_definitions(forest_emulated_kernels PRIVATE always_inline=unused)

add_executable(forest_fast_emulated_test ${CMAKE_CURRENT_LIST_DIR}/fast_test.c)
target_compile_definitions(forest_fast_emulated_test PRIVATE EMULATED)
target_link_libraries(forest_fast_emulated_test PRIVATE forest_emulated_kernels forest_test_helpers)
add_test(NAME forest_fast_emulated_test COMMAND forest_fast_emulated_test)
set_tests_properties(forest_fast_emulated_test PROPERTIES TIMEOUT 300)

target_link_libraries(forest_gpu_backend_test PRIVATE conch_engine)
add_executable(forest_race_tool ${CMAKE_CURRENT_LIST_DIR}/race_tool.c)
target_link_libraries(forest_race_tool PRIVATE conch_codec conch_device)
