add_executable(ensemble_timing ${CMAKE_CURRENT_LIST_DIR}/timing.c)
target_link_libraries(ensemble_timing PRIVATE conch_engine)
add_dependencies(benchmarks ensemble_timing)
