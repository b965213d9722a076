add_library(client_timing MODULE ${CMAKE_CURRENT_LIST_DIR}/timing.c)
target_link_libraries(client_timing PRIVATE libconch ${CMAKE_DL_LIBS})
add_dependencies(benchmarks client_timing)
