# The same call from C, to see what Python adds.
add_library(python_timing MODULE ${CMAKE_CURRENT_LIST_DIR}/timing.c)
target_link_libraries(python_timing PRIVATE libconch)
add_dependencies(benchmarks python_timing)
