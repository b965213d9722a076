add_library(pulse_fit_timing MODULE ${CMAKE_CURRENT_LIST_DIR}/timing.c)
target_link_libraries(pulse_fit_timing PRIVATE conch_ecal)
add_dependencies(benchmarks pulse_fit_timing)
