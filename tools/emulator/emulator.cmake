# Builds a target's CUDA sources against the emulator. The caller marks them as C++.
# Other sources keep their options, so that a compiler cache can share them with the ordinary build.
function(warpline_use_emulator target)
  set(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_include_directories(${target} BEFORE PRIVATE "${root}/include")
  target_sources(${target} PRIVATE "${root}/src/emulator.cc")
  # The compiler's checks call into src/checks.h, so no sanitizer library is linked. Kernels reinterpret
  # memory freely, which nvcc tolerates.
  set_property(SOURCE ${ARGN} "${root}/src/emulator.cc" APPEND PROPERTY COMPILE_OPTIONS
    -g1 -fsanitize=alignment,bounds-strict,shift-exponent -fno-sanitize-recover=all
    -fno-strict-aliasing -fcf-protection=none
    -fvisibility=hidden -Wno-unknown-pragmas)
  set_property(SOURCE "${root}/src/emulator.cc" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  # Parked threads and the fault handler must outlive a worker thread that loaded the addon.
  target_link_options(${target} PRIVATE -pthread -Wl,-z,nodelete)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()
