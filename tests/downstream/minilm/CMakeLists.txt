cmake_minimum_required(VERSION 3.16)
project(minilm C CXX)

find_package(tenon REQUIRED)

add_executable(from_cxx from_cxx.cc)
target_link_libraries(from_cxx PRIVATE tenon::sdk)

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE tenon::sdk)
