pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
include_directories(.)

# The test-only back end, and the program with it added.
add_library(conch_test_support STATIC support/probe_backend.c support/probe_device.c
                                      support/scratch.c support/devices.c)
target_link_libraries(conch_test_support PUBLIC conch_model)
add_executable(conch-with-probe support/conch_with_probe.c)
target_link_libraries(conch-with-probe PRIVATE conch_cli conch_test_support)

add_custom_target(concurrent_tests) # what `make test-threads` runs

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
      conch_add_kernels(${layer}_test_helpers)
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
  set_tests_properties(${layer}_${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/driver-leaks.txt)
  if(layer MATCHES "^(api|base|client|engine|net|server)$")
    set_property(TEST ${layer}_${name} APPEND PROPERTY LABELS concurrent)
    add_dependencies(concurrent_tests ${layer}_${name})
  endif()
  file(STRINGS ${source} uses_devices REGEX "include \"support/devices.h\"")
  if(uses_devices)
    set_property(TEST ${layer}_${name} APPEND PROPERTY LABELS device)
    list(APPEND device_tests ${layer}_${name})
  endif()
endforeach()

file(GLOB_RECURSE extras CONFIGURE_DEPENDS extra.cmake)
foreach(extra IN LISTS extras)
  include(${extra})
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT CONCH_SANITIZE)
  include(emulation.cmake)
endif()
