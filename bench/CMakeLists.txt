# Each benchmark that has C parts describes them in its own targets.cmake.
add_custom_target(benchmarks)
file(GLOB descriptions CONFIGURE_DEPENDS */targets.cmake)
foreach(description IN LISTS descriptions)
  include(${description})
endforeach()
