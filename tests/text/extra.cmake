add_executable(text_tool text/text_tool.c)
target_link_libraries(text_tool PRIVATE codec_test_helpers conch_llm)
