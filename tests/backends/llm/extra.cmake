add_executable(llm_logits_tool ${CMAKE_CURRENT_LIST_DIR}/logits_tool.c)
target_link_libraries(llm_logits_tool PRIVATE conch_llm)
