add_library(forest_gpu_timing MODULE ${CMAKE_CURRENT_LIST_DIR}/timing.c)
target_link_libraries(forest_gpu_timing PRIVATE conch_api)
add_dependencies(benchmarks forest_gpu_timing)
