cmake_minimum_required(VERSION 3.22)
project(nn CXX)
find_package(Warpline REQUIRED)
warpline_add_addon(WGMMA native/packed.cu)
# Matrix multiplications run at half speed without fused multiply-add.
set_source_files_properties(native/program.cpu.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
