cmake_minimum_required(VERSION 3.18)
project(sorting LANGUAGES CXX)

find_package(benchmark REQUIRED)
find_package(sonde REQUIRED)

add_executable(sorting sorting.cc)
target_compile_options(sorting PRIVATE -O2 -g)
target_link_libraries(sorting PRIVATE benchmark::benchmark_main sonde::sonde)
