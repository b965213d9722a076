# Only a build for fuzzing has the main function, but every build compiles the targets.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
if(CONCH_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(conch-fuzz ${fuzz_sources} backends/pixel/rig.c)
  target_link_options(conch-fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_library(conch-fuzz OBJECT ${fuzz_sources})
endif()
target_link_libraries(conch-fuzz PRIVATE conch_api conch_test_support)
