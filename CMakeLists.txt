cmake_minimum_required(VERSION 3.20)
project(conch VERSION 0.1.0 LANGUAGES C)

option(CONCH_TESTS "Build the tests" ON)
option(CONCH_WERROR "Treat warnings as errors" OFF)
set(CONCH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/kernels.cmake)
include(cmake/layers.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

# Lowest first. A layer includes only layers above it here; scripts/check_includes.py enforces it.
conch_layer(base Threads::Threads PkgConfig::crypto PkgConfig::xxhash m ${CMAKE_DL_LIBS})
conch_layer(codec conch_base PkgConfig::zlib)
conch_layer(tensor conch_base rt)
conch_layer(files conch_codec conch_tensor)
conch_layer(device conch_tensor)
conch_layer(model conch_codec conch_device)
conch_layer(detector conch_model conch_files)
conch_layer(ort conch_model)
conch_layer(backends/forest conch_model)
conch_layer(backends/onnx conch_ort)
conch_layer(backends/ecal conch_detector)
conch_layer(backends/pixel conch_detector)
conch_layer(engine conch_model)
conch_layer(protocol conch_engine PkgConfig::nghttp2)
conch_layer(net conch_base PkgConfig::uv)
conch_layer(server conch_protocol conch_net)
conch_layer(client conch_protocol conch_net)
conch_layer(api conch_client conch_engine conch_forest conch_onnx conch_pixel)
conch_layer(cli conch_api conch_detector conch_files conch_server)

add_executable(conch src/cli/main.c)
target_link_libraries(conch PRIVATE conch_cli)

add_library(libconch SHARED src/api/version.c src/api/client.c src/api/client_batch.c
                            src/api/client_error.c)
target_link_libraries(libconch PRIVATE conch_api)
target_link_options(libconch PRIVATE LINKER:-z,nodelete) # threads keep destructors that live in it
set_target_properties(libconch PROPERTIES OUTPUT_NAME conch SOVERSION ${PROJECT_VERSION_MAJOR})

if(CONCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
add_subdirectory(bench EXCLUDE_FROM_ALL)
