cmake_minimum_required(VERSION 3.22)
project(kernel CXX)
find_package(Warpline REQUIRED)
warpline_add_addon()
