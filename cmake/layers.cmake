# What each SIMD level may use. src/base/cpu.c checks the same lists at run time.
set(CONCH_FLAGS_avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt -mf16c)
set(CONCH_FLAGS_avx512 ${CONCH_FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(CONCH_FLAGS_avx512vnni ${CONCH_FLAGS_avx512} -mavx512vnni)
set(CONCH_FLAGS_avx512vbmi ${CONCH_FLAGS_avx512} -mavx512vbmi -mavx512vbmi2 -mgfni)

# Builds src/FOLDER as the static library conch_NAME, linked with the remaining arguments.
# A file named *_LEVEL.c is compiled for that SIMD level, and only on x86-64.
function(conch_layer folder)
  get_filename_component(name ${folder} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  foreach(source IN LISTS sources)
    if(source MATCHES "_(avx2|avx512|avx512vnni|avx512vbmi)\\.c$")
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${CONCH_FLAGS_${CMAKE_MATCH_1}}")
      if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
        list(REMOVE_ITEM sources ${source})
      endif()
    endif()
  endforeach()
  add_library(conch_${name} STATIC ${sources})
  target_link_libraries(conch_${name} PUBLIC ${ARGN})
  conch_add_kernels(conch_${name})
endfunction()
