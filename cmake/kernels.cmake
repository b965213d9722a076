# Builds each NAME.kernel.c for every CPU level, for OpenCL and for CUDA. See docs/kernels.md.
find_program(CONCH_NVCC nvcc HINTS /usr/local/cuda/bin)
option(CONCH_PTX "Compile kernels to PTX where nvcc is installed" ON)

set(CONCH_VECTOR_BYTES_avx2 32)
set(CONCH_VECTOR_BYTES_avx512 64)
set(CONCH_KERNELS ${PROJECT_BINARY_DIR}/kernels)

# Expands includes and macros here, so that a driver's compiler gets one plain text.
function(conch_expand_kernel source target output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_C_COMPILER} -E -P -undef -nostdinc -x c -DKERNEL_FOR_${target}
            -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/tests
            -MD -MT ${output} -MF ${output}.d ${source} -o ${output}
    DEPENDS ${source} DEPFILE ${output}.d VERBATIM)
endfunction()

# Compiles a kernel file for one SIMD level, by way of a file that includes it.
function(conch_add_kernel_level target source level suffix flags)
  get_filename_component(name ${source} NAME_WE)
  set(wrapper ${CONCH_KERNELS}/${name}_${level}${suffix}.c)
  file(RELATIVE_PATH included ${CONCH_KERNELS} ${source})
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${included}\"\n")
  set_source_files_properties(${wrapper} PROPERTIES
    COMPILE_OPTIONS "${flags}"
    COMPILE_DEFINITIONS "KERNEL_LEVEL=kernel_${level};KERNEL_VECTOR_BYTES=${CONCH_VECTOR_BYTES_${level}}")
  target_sources(${target} PRIVATE ${wrapper})
endfunction()

# Adds all that to `target`, for the kernel files among its sources.
function(conch_add_kernels target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.kernel\\.c$")
  if(sources)
    set_property(GLOBAL APPEND PROPERTY CONCH_KERNEL_TARGETS ${target})
  endif()
  foreach(source IN LISTS sources)
    get_filename_component(source ${source} ABSOLUTE)
    get_filename_component(name ${source} NAME_WE)
    set(stem ${CONCH_KERNELS}/${name})
    set(definitions KERNEL_PROGRAM=conch_program_${name})
    # Kernels in a folder gpu/ are run on the CPU only by tests.
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT source MATCHES "/gpu/[^/]*$")
      list(APPEND definitions KERNEL_HAS_LEVELS)
      set_property(GLOBAL APPEND PROPERTY CONCH_KERNEL_FILES ${source})
      foreach(level avx2 avx512)
        conch_add_kernel_level(${target} ${source} ${level} "" "${CONCH_FLAGS_${level}}")
      endforeach()
    endif()
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS "${definitions}")

    conch_expand_kernel(${source} OPENCL ${stem}.cl)
    conch_expand_kernel(${source} CUDA ${stem}.cu)
    if(CONCH_PTX AND CONCH_NVCC)
      add_custom_command(
        OUTPUT ${stem}.ptx
        COMMAND ${CONCH_NVCC} -ptx -arch=compute_75 -std=c++20 -fmad=false -ftz=false -prec-div=true
                -prec-sqrt=true -diag-suppress=177,550 ${stem}.cu -o ${stem}.ptx
        DEPENDS ${stem}.cu VERBATIM)
    else()
      add_custom_command(OUTPUT ${stem}.ptx COMMAND ${CMAKE_COMMAND} -E copy /dev/null ${stem}.ptx)
    endif()
    foreach(text ${stem}.cl ${stem}.cu ${stem}.ptx)
      add_custom_command(OUTPUT ${text}.gz COMMAND gzip -9nkf ${text} DEPENDS ${text} VERBATIM)
    endforeach()
    configure_file(${PROJECT_SOURCE_DIR}/cmake/program.c.in ${stem}_program.c @ONLY)
    set_source_files_properties(${stem}_program.c PROPERTIES
                                OBJECT_DEPENDS "${stem}.cl.gz;${stem}.cu.gz;${stem}.ptx.gz")
    target_sources(${target} PRIVATE ${stem}_program.c)
  endforeach()
endfunction()
