target_link_libraries(pixel_test_helpers PUBLIC conch_engine)

# Only a build for fuzzing has the main function, but every build compiles the target.
if(CONCH_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(pixel-fuzz ${CMAKE_CURRENT_LIST_DIR}/fuzz_tool.c)
  target_link_options(pixel-fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_library(pixel-fuzz OBJECT ${CMAKE_CURRENT_LIST_DIR}/fuzz_tool.c)
endif()
target_link_libraries(pixel-fuzz PRIVATE pixel_test_helpers)
