# Programs look for ONNX Runtime beside themselves, so those built here get links to the fetched one.
set(fetched ${PROJECT_SOURCE_DIR}/build/onnxruntime)
foreach(link ${PROJECT_BINARY_DIR}/onnxruntime ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  if(NOT link STREQUAL fetched AND NOT EXISTS ${link})
    file(CREATE_LINK ${fetched} ${link} SYMBOLIC)
  endif()
endforeach()
