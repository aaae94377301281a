cmake_minimum_required(VERSION 3.22)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(warpline_zstd C)

# zstd-napi is here only for the copy of libzstd's sources in its tarball.
set(zstd ${PROJECT_SOURCE_DIR}/node_modules/zstd-napi/deps/zstd/lib)
file(GLOB decoder ${zstd}/common/*.c ${zstd}/decompress/*.c)
execute_process(
  COMMAND node -p "process.platform + '-' + process.arch"
  OUTPUT_VARIABLE platform OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(zstd MODULE native/zstd.c ${decoder})
target_include_directories(zstd PRIVATE ${zstd} node_modules/node-api-headers/include)
# Newer Node versions export a libzstd of their own, so ours must stay hidden.
target_compile_definitions(zstd PRIVATE
  NAPI_VERSION=8 ZSTD_DISABLE_ASM ZSTD_TRACE=0 ZSTDLIB_VISIBLE= ZSTDERRORLIB_VISIBLE=)
if("$ENV{WARPLINE_VARIANT}" STREQUAL "sanitized")
  string(APPEND platform -sanitized)
  target_compile_options(zstd PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(zstd PRIVATE -fsanitize=address,undefined)
else()
  target_link_options(zstd PRIVATE $<IF:$<PLATFORM_ID:Darwin>,LINKER:-undefined$<COMMA>dynamic_lookup,-s>)
endif()
set_target_properties(zstd PROPERTIES
  PREFIX "" SUFFIX ".node" C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/binaries/${platform})
