# `make install`. Every path is relative to the prefix, so an installation can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/install)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/conch)

set_target_properties(libconch PROPERTIES EXPORT_NAME conch)
install(TARGETS conch)
install(TARGETS libconch EXPORT conch INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/conch TYPE INCLUDE)

install(EXPORT conch NAMESPACE conch:: FILE conch-config.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(${generated}/conch-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/conch-config-version.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/conch.pc.in ${generated}/conch.pc @ONLY)
install(FILES ${generated}/conch.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_custom_command(
  OUTPUT ${generated}/conch.1
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/make-manual-page.sh $<TARGET_FILE:conch> ${generated}/conch.1
  DEPENDS conch scripts/make-manual-page.sh VERBATIM)
add_custom_target(manual_page DEPENDS ${generated}/conch.1)
install(FILES ${generated}/conch.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES scripts/completion.bash RENAME conch
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# Where conch looks for it, and no other program does.
set(CONCH_ONNXRUNTIME ${PROJECT_BINARY_DIR}/onnxruntime CACHE PATH "ONNX Runtime, to install too")
install(DIRECTORY ${CONCH_ONNXRUNTIME}/ DESTINATION lib/conch OPTIONAL)

# Libraries that were unpacked for want of root are in no place where the system would look.
set(unpacked ${PROJECT_SOURCE_DIR}/build/deps)
get_directory_property(packages IMPORTED_TARGETS)
list(FILTER packages INCLUDE REGEX "^PkgConfig::")
foreach(package IN LISTS packages)
  get_target_property(libraries ${package} INTERFACE_LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    cmake_path(IS_PREFIX unpacked "${library}" is_unpacked)
    if(is_unpacked)
      file(GLOB versions ${library}.*)
      install(FILES ${versions} DESTINATION ${CMAKE_INSTALL_LIBDIR}/conch)
      set_target_properties(conch PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/conch)
      set_target_properties(libconch PROPERTIES INSTALL_RPATH $ORIGIN/conch)
    endif()
  endforeach()
endforeach()
