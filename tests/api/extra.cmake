# This sees only what users do: the public header and the shared library.
add_executable(generate_example_ask ${PROJECT_SOURCE_DIR}/examples/generate/ask.c)
target_compile_options(generate_example_ask PRIVATE -pedantic)
target_link_libraries(generate_example_ask PRIVATE libconch)
