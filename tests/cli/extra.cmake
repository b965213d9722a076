add_library(no_tmpfile MODULE ${CMAKE_CURRENT_LIST_DIR}/no_tmpfile_tool.c)
