add_executable(llm_matrix_tool ${CMAKE_CURRENT_LIST_DIR}/matrix_tool.c)
target_link_libraries(llm_matrix_tool PRIVATE conch_llm)
