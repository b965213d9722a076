# The extension uses Python's stable ABI, so one wheel serves 3.11 and all later versions.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
add_library(conch_python MODULE extension/module.c extension/prediction.c extension/predictor.c)
target_include_directories(conch_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(conch_python PRIVATE libconch)
set(package ${CMAKE_CURRENT_BINARY_DIR}/conch)
set_target_properties(conch_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

# With these links, PYTHONPATH=build/python gives the package as it is being edited.
file(GLOB modules CONFIGURE_DEPENDS conch/*.py)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/conch)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

# A wheel cannot hold links, so the library goes under the name by which it is sought.
install(TARGETS conch conch_python DESTINATION conch COMPONENT wheel EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:libconch> DESTINATION conch RENAME libconch.so.${PROJECT_VERSION_MAJOR}
        COMPONENT wheel EXCLUDE_FROM_ALL)
if(CONCH_NOTICES) # of the libraries that `make dist` bundles
  install(DIRECTORY ${CONCH_NOTICES}/ DESTINATION conch/licenses COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
