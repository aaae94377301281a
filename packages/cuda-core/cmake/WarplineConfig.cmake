# Builds a Warpline addon. warpline-build runs CMake and sets:
#   WARPLINE_ARCHITECTURES  compute capabilities, such as 80;90, or nothing for the CPU alone
#   WARPLINE_VARIANT        nothing, cpu, emulated or sanitized
#   WARPLINE_UNITY_BUILD    1 to compile the sources together, which is quicker but not incremental
#   WARPLINE_NODE           the Node binary
#   WARPLINE_NODE_HEADERS   the folders of Node-API and node-addon-api

if(WARPLINE_ARCHITECTURES AND NOT WARPLINE_VARIANT STREQUAL "emulated")
  # Kernels differ only from sm_80 and from sm_90, so three compilations give the machine code for every card.
  # The newest also ships as PTX, for cards that do not exist yet.
  foreach(architecture ${WARPLINE_ARCHITECTURES})
    foreach(generation 75 80 90)
      if(architecture GREATER_EQUAL generation)
        set(source compute_${generation})
      endif()
    endforeach()
    string(APPEND CMAKE_CUDA_FLAGS " -gencode=arch=${source},code=sm_${architecture}")
  endforeach()
  string(APPEND CMAKE_CUDA_FLAGS " -gencode=arch=${source},code=${source}")
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
endif()
find_package(Threads REQUIRED)

# warpline_add_addon([USES npm-package...] [WGMMA source...])
# Compiles every .cu and .cc under native/. A used package's headers are <folder-name/native/file.h>.
# The WGMMA sources are also compiled for sm_90a, which Hopper cards prefer and no other card can run.
function(warpline_add_addon)
  cmake_parse_arguments(ADDON "" "" "USES;WGMMA" ${ARGN})
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS native/*.cu)
  file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS native/*.cc)
  list(TRANSFORM ADDON_WGMMA PREPEND ${PROJECT_SOURCE_DIR}/)
  if(ADDON_WGMMA AND CMAKE_CUDA_COMPILER_LOADED AND 90 IN_LIST WARPLINE_ARCHITECTURES)
    set_source_files_properties(${ADDON_WGMMA} PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
    set(separate_kernels ${ADDON_WGMMA})
  endif()
  # A unity build parses the shared headers once, which halves the work of a clean build. CMake 3.22 has none for CUDA.
  if(WARPLINE_UNITY_BUILD AND kernels)
    list(REMOVE_ITEM kernels ${separate_kernels})
    list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE includes)
    string(JOIN "" includes ${includes})
    set(kernels ${PROJECT_BINARY_DIR}/kernels.cu)
    file(CONFIGURE OUTPUT ${kernels} CONTENT "${includes}")
    list(APPEND kernels ${separate_kernels})
  endif()
  add_library(addon MODULE ${kernels} ${host_sources})
  set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(addon PROPERTIES UNITY_BUILD "${WARPLINE_UNITY_BUILD}" UNITY_BUILD_BATCH_SIZE 0)
  set_target_properties(addon PROPERTIES PREFIX "" SUFFIX .node CXX_VISIBILITY_PRESET hidden
                                         CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(addon PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include)
  target_include_directories(addon SYSTEM PRIVATE ${WARPLINE_NODE_HEADERS})
  foreach(package ${ADDON_USES})
    execute_process(COMMAND ${WARPLINE_NODE} -p "require.resolve('${package}/package.json')"
                    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE manifest COMMAND_ERROR_IS_FATAL ANY)
    cmake_path(GET manifest PARENT_PATH folder)
    target_include_directories(addon PRIVATE ${folder}/..)
  endforeach()

  list(JOIN WARPLINE_ARCHITECTURES " " architectures)
  target_compile_definitions(addon PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL
                                           NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS
                                           WL_ARCHITECTURES="${architectures}")
  # No implicit fused multiply-add on the CPU, so that plain arithmetic rounds alike on every x86-64.
  set(host_options -O3 -Wall -Wno-unknown-pragmas -Wno-psabi -ffp-contract=off -fno-math-errno -fno-trapping-math
                   -fno-strict-aliasing -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
  list(JOIN host_options , joined_host_options)
  target_compile_options(addon PRIVATE -std=c++20 "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--compress-mode=size;-Xcompiler=${joined_host_options}>")
  # Bindings are mostly templates, and gain nothing from the slower optimizer.
  set_source_files_properties(native/binding.cc PROPERTIES COMPILE_OPTIONS -O1)
  # nodelete: queued tasks point into an addon, which must outlive the worker thread that loaded it.
  target_link_options(addon PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  target_link_libraries(addon PRIVATE Threads::Threads)

  if(WARPLINE_ARCHITECTURES)
    target_compile_definitions(addon PRIVATE WL_CUDA=1)
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  endif()
  if(WARPLINE_VARIANT STREQUAL "emulated")
    # Only in a checkout of Warpline: the emulator is not published.
    include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../tools/emulator/emulator.cmake)
    set_source_files_properties(${kernels} PROPERTIES COMPILE_DEFINITIONS WL_EMULATED=1
                                                      COMPILE_OPTIONS "-O1;-include;cuda_runtime.h")
    warpline_use_emulator(addon ${kernels})
  elseif(WARPLINE_VARIANT STREQUAL "sanitized")
    target_compile_options(addon PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    set_source_files_properties(native/binding.cc PROPERTIES COMPILE_OPTIONS -O0)
    target_link_options(addon PRIVATE -fsanitize=address,undefined)
  else()
    target_link_options(addon PRIVATE LINKER:--strip-all)
  endif()
endfunction()
