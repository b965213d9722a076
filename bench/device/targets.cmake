add_executable(device_timing ${CMAKE_CURRENT_LIST_DIR}/timing.c ${CMAKE_CURRENT_LIST_DIR}/bare.c
                             ${CMAKE_CURRENT_LIST_DIR}/timing.kernel.c)
conch_add_kernels(device_timing)
target_link_libraries(device_timing PRIVATE conch_device)
add_dependencies(benchmarks device_timing)
