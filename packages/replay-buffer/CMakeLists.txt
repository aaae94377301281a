cmake_minimum_required(VERSION 3.22)
project(replay_buffer CXX)
find_package(Warpline REQUIRED)
warpline_add_addon(USES @warpline/per-tree)
