add_executable(codec_tool codec/codec_tool.c)
target_link_libraries(codec_tool PRIVATE codec_test_helpers)
