add_executable(device_scenarios ${CMAKE_CURRENT_LIST_DIR}/scenarios_tool.c)
target_link_libraries(device_scenarios PRIVATE device_test_helpers)

if(CONCH_NVCC)
  get_filename_component(cuda_bin ${CONCH_NVCC} DIRECTORY)
  target_include_directories(device_api_test SYSTEM PRIVATE ${cuda_bin}/../include)
endif()

# Mock drivers, each in a folder of its own for LD_LIBRARY_PATH. See support/devices.py.
set(mocks ${CMAKE_CURRENT_LIST_DIR}/mocks)
add_custom_target(mock_drivers)
function(conch_mock name file)
  add_library(mock_${name} MODULE ${mocks}/faults.c ${ARGN})
  set_target_properties(mock_${name} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock-${name})
  add_dependencies(mock_drivers mock_${name})
endfunction()

conch_mock(opencl libOpenCL.so.1 ${mocks}/opencl.c)
target_link_libraries(mock_opencl PRIVATE ${CMAKE_DL_LIBS})
conch_mock(nvrtc libnvrtc.so.12 ${mocks}/nvrtc.c)

get_property(holders GLOBAL PROPERTY CONCH_KERNEL_TARGETS)
list(FILTER holders INCLUDE REGEX "^(conch|device)_")
list(TRANSFORM holders REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
add_custom_command(OUTPUT mock_kernels.c COMMAND ${mocks}/list-kernels.sh mock_kernels.c ${archives}
                   DEPENDS ${mocks}/list-kernels.sh ${holders} VERBATIM)
conch_mock(cuda libcuda.so.1 ${mocks}/cuda_device.c ${mocks}/cuda_memory.c ${mocks}/cuda_streams.c
           mock_kernels.c)
target_link_libraries(mock_cuda PRIVATE ${holders})
