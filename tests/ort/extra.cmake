# Programs look for ONNX Runtime beside themselves, so those built here get links to the fetched one.
set(fetched ${PROJECT_SOURCE_DIR}/build/onnxruntime)
foreach(link ${PROJECT_BINARY_DIR}/onnxruntime ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  if(NOT link STREQUAL fetched AND NOT EXISTS ${link})
    file(CREATE_LINK ${fetched} ${link} SYMBOLIC)
  endif()
endforeach()

add_library(ort_spy MODULE ${CMAKE_CURRENT_LIST_DIR}/spy_tool.c)
# It needs the C++ runtime only because conch looks there, through it, for the way to throw.
target_link_libraries(ort_spy PRIVATE ${CMAKE_DL_LIBS} -Wl,--no-as-needed -l:libstdc++.so.6)
