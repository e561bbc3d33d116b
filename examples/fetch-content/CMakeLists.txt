# A project that builds sonde for itself, and profiles itself:
#
#     cmake -B build -DSONDE_URL=... && cmake --build build --target report
cmake_minimum_required(VERSION 3.21)
project(primes LANGUAGES C)

include(FetchContent)
FetchContent_Declare(sonde GIT_REPOSITORY ${SONDE_URL} GIT_TAG origin/HEAD)
FetchContent_MakeAvailable(sonde)

add_executable(primes primes.c)
target_link_libraries(primes PRIVATE sonde::sonde)

add_custom_target(report COMMAND primes COMMAND sonde::command report primes.sonde)
