add_executable(conch-by-stage ${PROJECT_SOURCE_DIR}/src/cli/main.c ${CMAKE_CURRENT_LIST_DIR}/stages.c)
target_link_libraries(conch-by-stage PRIVATE conch_cli)
target_link_options(conch-by-stage PRIVATE LINKER:--wrap=conch_enqueue_launch)
add_dependencies(benchmarks conch-by-stage)
