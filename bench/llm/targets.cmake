add_executable(llm_kernels ${CMAKE_CURRENT_LIST_DIR}/kernels.c)
target_link_libraries(llm_kernels PRIVATE conch_llm)
add_dependencies(benchmarks llm_kernels)
