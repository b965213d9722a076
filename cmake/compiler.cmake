# Flags for everything that conch compiles.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(include src)
add_compile_definitions(_GNU_SOURCE CONCH_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -ffp-contract=off # a fused multiply-add would change the bits between SIMD levels
  -fno-math-errno -ffunction-sections -fdata-sections -fstack-protector-strong
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
  -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
  -Wno-missing-field-initializers)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

if(CONCH_WERROR)
  add_compile_options(-Werror)
endif()
if(CONCH_SANITIZE)
  add_compile_options(-fsanitize=${CONCH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CONCH_SANITIZE})
  # An instrumented kernel takes minutes to compile if it is unfolded, or its variables are tracked.
  add_compile_options(-g1)
  add_compile_definitions(always_inline=unused CONCH_KEEP_LOOPS)
endif()
