pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
include_directories(.)

# The test-only back end, and the program with it added.
add_library(conch_test_support STATIC support/probe_backend.c support/probe_device.c
                                      support/scratch.c)
target_link_libraries(conch_test_support PUBLIC conch_model)
add_executable(conch-with-probe support/conch_with_probe.c)
target_link_libraries(conch-with-probe PRIVATE conch_cli conch_test_support)

# tests/FOLDER/NAME_test.c becomes the test FOLDER_NAME_test, linked with the layer it mirrors and
# the folder's other C files. A folder that needs more says so in its own extra.cmake.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS test_sources)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(layer ${folder} NAME)
  get_filename_component(name ${source} NAME_WE)
  if(NOT TARGET ${layer}_test_helpers)
    file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
    list(FILTER helpers EXCLUDE REGEX "_(test|tool)\\.c$")
    if(helpers)
      add_library(${layer}_test_helpers STATIC ${helpers})
      set(scope PUBLIC)
    else()
      add_library(${layer}_test_helpers INTERFACE)
      set(scope INTERFACE)
    endif()
    target_link_libraries(${layer}_test_helpers ${scope} conch_test_support conch_${layer} PkgConfig::cmocka)
  endif()
  add_executable(${layer}_${name} ${source})
  target_link_libraries(${layer}_${name} PRIVATE ${layer}_test_helpers)
  add_test(NAME ${layer}_${name} COMMAND ${layer}_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${layer}_${name} PROPERTIES TIMEOUT 300)
endforeach()

file(GLOB_RECURSE extras CONFIGURE_DEPENDS extra.cmake)
foreach(extra IN LISTS extras)
  include(${extra})
endforeach()
