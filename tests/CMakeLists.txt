option(SONDE_FUZZ "Build the fuzzers, with clang and SONDE_SANITIZE=address,undefined,fuzzer-no-link" OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_package(Python3 3.10 COMPONENTS Interpreter)
pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
pkg_check_modules(libunwind IMPORTED_TARGET libunwind)

function(sonde_test name label)
  add_test(NAME ${name} COMMAND timeout -s KILL 600 ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77
                       ENVIRONMENT "SONDE_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endfunction()

function(sonde_skipped_test name label reason)
  sonde_test(${name} ${label} sh -c "echo 'skipped: ${reason}' && exit 77")
endfunction()

foreach(name base channel events filter instructions_${cpu} log options other_cpus unwind)
  if(cmocka_FOUND)
    add_executable(test_${name} unit/test_${name}.c)
    target_link_libraries(test_${name} PRIVATE sonde_sampler sonde_agent sonde_report sonde_coverage_filter PkgConfig::cmocka)
    sonde_test(unit_${name} unit $<TARGET_FILE:test_${name}>)
  else()
    sonde_skipped_test(unit_${name} unit "cmocka is not installed")
  endif()
endforeach()
if(cmocka_FOUND)
  target_link_options(test_other_cpus PRIVATE LINKER:--wrap=core_kinds_in,--wrap=cpus_listed_in,--wrap=event_group_open,--wrap=ioctl)
endif()

foreach(name 32_bit agent_reach annotate api attach_runtimes cases causes command_line cpu diff events exports goroutines heap hostile import jit_files
             jvm_waits libraries managed_view mono mono_aot mono_coverage mono_events mono_waits mprof_report oracle page pmu python reach
             report ring ruby runtimes scripts services shaping stack_command stacks stat supervision symbols thread_rings top tree
             undisturbed wall)
  if(Python3_FOUND)
    sonde_test(${name} end_to_end ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  else()
    sonde_skipped_test(${name} end_to_end "Python 3.10 or later is not installed")
  endif()
endforeach()

# These judge by the wall clock, the rate of samples or the kernel's tick, and need the machine to themselves.
set_tests_properties(causes cpu pmu stat supervision top wall PROPERTIES RUN_SERIAL ON)
# Two write perf maps to /tmp, and the last checks that none appear there.
set_tests_properties(import jit_files runtimes PROPERTIES RESOURCE_LOCK perf_maps)
# The longest of the others start first.
set_tests_properties(api cases mono_events reach ring runtimes tree undisturbed PROPERTIES COST 60)
# For scripts/test --quick, with the unit tests.
set_property(TEST command_line diff hostile libraries mono_aot mono_coverage mprof_report oracle report APPEND PROPERTY LABELS quick)

if(libunwind_FOUND)
  add_library(oracle MODULE oracle/oracle.c)
  target_link_libraries(oracle PRIVATE sonde_unwind sonde_handler PkgConfig::libunwind)
  target_link_options(oracle PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(cpu STREQUAL "x86_64")
  add_executable(step_i386 oracle/step_i386.c)
  target_link_libraries(step_i386 PRIVATE sonde_sampler)
endif()

foreach(name list_frames make_code_log make_deep_log make_log make_runs)
  add_executable(${name} oracle/${name}.c)
  target_link_libraries(${name} PRIVATE sonde_report)
endforeach()

add_executable(compare_flow oracle/compare_flow.c)
target_link_libraries(compare_flow PRIVATE sonde_unwind)

# Without SONDE_FUZZ they are only compiled, which keeps them in step with the code.
foreach(name channel core dotnet elf frames import jit log options unwind)
  if(SONDE_FUZZ)
    add_executable(fuzz_${name} fuzz/fuzz_${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT fuzz/fuzz_${name}.c)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE sonde_sampler sonde_agent sonde_report sonde_coverage_filter)
endforeach()
