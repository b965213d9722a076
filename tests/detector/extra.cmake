target_link_libraries(detector_frame_test PRIVATE engine_test_helpers)
set_property(TEST detector_frame_test APPEND PROPERTY ENVIRONMENT CMOCKA_TEST_ABORT=1)

foreach(tool IN ITEMS random table)
  add_executable(detector_${tool}_tool detector/${tool}_tool.c)
  target_link_libraries(detector_${tool}_tool PRIVATE conch_detector)
endforeach()
