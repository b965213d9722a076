target_link_libraries(client_test_helpers PUBLIC conch_api conch_server)

# These see only what users do: the public headers and the shared library.
add_executable(client_drive_tool ${CMAKE_CURRENT_LIST_DIR}/drive_tool.c)
target_link_libraries(client_drive_tool PRIVATE libconch Threads::Threads ${CMAKE_DL_LIBS})
foreach(example rows jets)
  add_executable(client_example_${example} ${PROJECT_SOURCE_DIR}/examples/client/${example}.c)
  target_compile_options(client_example_${example} PRIVATE -pedantic)
  target_link_libraries(client_example_${example} PRIVATE libconch Threads::Threads)
endforeach()
