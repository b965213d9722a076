# This sees only what users do: the public header and the shared library.
add_executable(generate_example_ask ${PROJECT_SOURCE_DIR}/examples/generate/ask.c)
target_compile_options(generate_example_ask PRIVATE -pedantic)
target_link_libraries(generate_example_ask PRIVATE libconch)
add_executable(predict_example_flowers ${PROJECT_SOURCE_DIR}/examples/predict/flowers.c)
target_link_libraries(predict_example_flowers PRIVATE libconch)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/predict_test.c PROPERTIES COMPILE_DEFINITIONS
                            CONCH_EXAMPLE_MODELS="${PROJECT_SOURCE_DIR}/examples/models")
