cmake_minimum_required(VERSION 3.21)
project(sonde VERSION 0.1.0 DESCRIPTION "A sampling profiler for Linux" LANGUAGES C)

option(SONDE_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SONDE_WERROR "Treat warnings as errors" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers for all but the agent, such as address,undefined")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "sonde runs on Linux, on x86-64 and aarch64 only")
endif()
set(cpu ${CMAKE_SYSTEM_PROCESSOR})
set(mono_name_of_x86_64 x86-64)
set(mono_name_of_aarch64 arm64)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the installed layout, since sonde finds its libraries relative to itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/dependencies.cmake)
include(cmake/page.cmake)
include(cmake/system_call_names.cmake)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
add_compile_definitions(_GNU_SOURCE SONDE_VERSION="${PROJECT_VERSION}" SONDE_MONO_ARCHITECTURE="${mono_name_of_${cpu}}"
                        SONDE_LIBRARIES_FROM_BIN="../lib" SONDE_BIN_FROM_LIBRARIES="../bin")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wno-format-nonliteral -Wundef -Wwrite-strings
                    -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers -ffunction-sections
                    $<$<BOOL:${SONDE_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# A folder's code, and the folders and libraries that it may use.
function(sonde_part name)
  cmake_parse_arguments(part "" "" "SOURCES;USES" ${ARGN})
  add_library(sonde_${name} STATIC ${part_SOURCES})
  target_link_libraries(sonde_${name} PUBLIC ${part_USES})
  if(SONDE_SANITIZE AND NOT name MATCHES "^(agent|handler|raw_events|program_kind)$")
    target_compile_options(sonde_${name} PUBLIC -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(sonde_${name} PUBLIC -fsanitize=${SONDE_SANITIZE})
  endif()
endfunction()

# A library that is loaded into other people's programs: bound at once, never unloaded, and exporting only its own.
function(sonde_loadable target file)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file})
  target_link_options(${target} PRIVATE LINKER:-z,now LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endfunction()

# For code that fills in and hands on millions of events a second. gcc would clear each by `rep stos`, which is slow to
# start, and read two fields at once that were just written one by one, which stalls.
function(sonde_passes_events target)
  if(cpu STREQUAL "x86_64" AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${target} PRIVATE -mmemset-strategy=unrolled_loop:256:noalign,libcall:-1:noalign
                                             -fno-tree-slp-vectorize)
  endif()
endfunction()

sonde_part(base SOURCES base/alloc.c base/error.c base/files.c base/map.c base/option_items.c base/own_files.c
                        base/proc.c base/text.c base/threads.c)
sonde_part(output USES sonde_base PkgConfig::zlib SOURCES writer/output.c writer/output_name.c)
sonde_part(writer USES sonde_output PkgConfig::zstd
  SOURCES writer/event_buffer.c writer/event_layouts.c writer/log.c writer/mlpd_encoder.c writer/mlpd_hits.c
          writer/sonde_encoder.c writer/sonde_format.c writer/vocabulary.c)
# The runtimes' hooks need this much of unwind/, and none of its libraries.
sonde_part(source_map USES sonde_base SOURCES unwind/source_map.c)
sonde_part(unwind USES sonde_source_map PkgConfig::elfutils ${ZYDIS_LIBRARY} ${IBERTY_LIBRARY}
  SOURCES unwind/cfi.c unwind/code.c unwind/debug_info.c unwind/demangle.c unwind/exports.c unwind/expression.c
          unwind/frame_pointer.c unwind/go_table.c unwind/image.c unwind/instructions_${cpu}.c unwind/jit_names.c
          unwind/jitdump.c unwind/kernel_symbols.c unwind/leaf_caller_${cpu}.c unwind/perf_map.c unwind/skid.c
          unwind/space.c unwind/symbols.c unwind/walk.c)
# These two are all that runs in the signal handler. A test checks which symbols they leave undefined.
sonde_part(raw_events SOURCES pmu/event_group.c pmu/task_clock.c)
sonde_part(handler USES sonde_raw_events
  SOURCES sampler/agent/channel_write.c sampler/agent/clocks.c sampler/agent/context_${cpu}.c sampler/agent/events.c
          sampler/agent/handler.c sampler/agent/restart.c sampler/agent/ticks.c)
sonde_part(pmu USES sonde_base sonde_raw_events ${CMAKE_DL_LIBS}
  SOURCES pmu/core_kinds.c pmu/counter.c pmu/event_access.c pmu/event_names.c pmu/generic_events.c pmu/native_events.c
          pmu/probe.c pmu/sampling.c pmu/tracepoints.c)
sonde_part(agent USES sonde_handler ${CMAKE_DL_LIBS} Threads::Threads
  SOURCES sampler/agent/agent.c sampler/agent/modules.c sampler/agent/notices.c sampler/agent/regions.c
          sampler/agent/signal_setup.c)
sonde_part(program_kind SOURCES sampler/program_kind.c)
sonde_part(trace_settings USES sonde_base SOURCES sampler/trace/settings.c)
sonde_part(sampler USES sonde_writer sonde_unwind sonde_pmu sonde_agent sonde_program_kind sonde_trace_settings
  SOURCES sampler/channel_read.c sampler/collector.c sampler/counters/counters.c sampler/counters/system.c
          sampler/descendants.c sampler/files.c sampler/io_workers.c sampler/jit/jit.c sampler/jit/jit_file.c sampler/listener.c sampler/messages.c sampler/names.c
          sampler/options.c sampler/pauses.c sampler/processes.c sampler/regions.c sampler/ring/buffers.c
          sampler/ring/deep_stacks.c sampler/ring/intake.c sampler/ring/periods.c sampler/ring/record.c sampler/ring/registers_${cpu}.c
          sampler/ring/ring.c sampler/rotation.c sampler/samples.c sampler/stacks.c sampler/task_state.c
          sampler/threads.c sampler/trace/definitions.c sampler/trace/event_stacks.c sampler/trace/queue.c
          sampler/trace/quick_walk.c sampler/trace/tracing.c sampler/unsampled.c sampler/wait_kind.c sampler/watch.c
          sampler/watcher.c)
sonde_passes_events(sonde_sampler)
sonde_part(report USES sonde_writer PkgConfig::expat PkgConfig::jansson m
  SOURCES report/absent_scripts.c report/builder.c report/coverage/formats.c report/coverage/groups.c report/coverage/read.c
          report/decode_events.c report/diff/judge.c report/diff/print.c report/diff/runs.c report/export/folded.c
          report/export/gecko.c report/export/html.c report/export/mlpd.c report/export/pprof.c report/export/shared.c
          report/export/speedscope.c report/export/svg.c report/format.c report/input.c report/merge.c
          report/mprof/counters.c report/mprof/samples.c report/mprof/sections.c report/mprof/statistics.c
          report/profile.c report/quality.c report/rates.c report/read_mlpd.c report/read_sonde.c report/resolve.c
          report/runtime/calls.c report/runtime/counters.c report/runtime/heap.c report/runtime/names.c
          report/runtime/paths.c report/runtime/ranking.c report/runtime/remarks.c report/runtime/runtime.c
          report/runtime/traces.c report/selection.c report/statistics.c report/tables.c report/terminal.c report/tree.c
          report/view_functions.c report/view_json.c report/view_lines.c report/view_parts.c report/view_quality.c
          report/view_regions.c report/view_runtime.c report/view_runtime_json.c report/view_threads.c
          report/view_tree.c report/view_waits.c)

add_executable(sonde
  cli/arguments.c cli/child.c cli/coverage.c cli/diff.c cli/doctor.c cli/events.c cli/export.c cli/installation.c
  cli/main.c cli/output.c cli/push/http.c cli/push/parts.c cli/push/pusher.c cli/push/secrets.c cli/push/target.c cli/reading.c
  cli/record.c cli/record/attach.c cli/record/collect.c cli/record/control.c cli/record/engine.c
  cli/record/inherited_descriptors.c cli/record/launch.c cli/record/log_file.c cli/record/recording.c
  cli/record/rotation.c cli/record/status_line.c cli/record/supervisor.c cli/report.c cli/stat.c cli/stat/measure.c
  cli/stat/print.c cli/target.c cli/top.c cli/top/feed.c cli/top/screen.c cli/top/terminal_guard.c)
target_link_libraries(sonde PRIVATE sonde_sampler sonde_report PkgConfig::ncurses)
target_include_directories(sonde SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
add_executable(sonde-mprof-report cli/mprof_report.c)
target_link_libraries(sonde-mprof-report PRIVATE sonde_report)
install(TARGETS sonde sonde-mprof-report RUNTIME DESTINATION bin)

set(preload alternate_stacks.c exec.c handlers.c io_uring.c link.c next.c node.c python.c runtimes.c sandbox.c
            signal_actions.c signal_masks.c signal_waits.c start.c system_calls.c threads.c)
list(TRANSFORM preload PREPEND runtime-hooks/preload/)
sonde_loadable(sonde_preload sonde-agent ${preload})
target_link_libraries(sonde_preload PRIVATE sonde_agent sonde_program_kind)
# Wrappers end in tail calls to stay out of stacks, whatever the build type.
foreach(target sonde_preload sonde_agent sonde_handler sonde_raw_events)
  target_compile_options(${target} PRIVATE -O2 -fno-stack-protector)
endforeach()

sonde_part(coverage_filter USES sonde_base SOURCES runtime-hooks/mono/coverage/filter.c)
sonde_part(command_server USES sonde_base SOURCES runtime-hooks/command_server.c runtime-hooks/own_clients.c)
sonde_loadable(sonde_collector sonde-collector
  runtime-hooks/in_process/collector_thread.c runtime-hooks/in_process/output.c runtime-hooks/in_process/start.c)
target_link_libraries(sonde_collector PRIVATE sonde_sampler sonde_command_server)
include(cmake/library.cmake)

if(mono_FOUND)
  # Mono's functions come from the program that loads it.
  function(sonde_mono_module name)
    cmake_parse_arguments(module "" "" "SOURCES;USES" ${ARGN})
    list(TRANSFORM module_SOURCES PREPEND runtime-hooks/mono/)
    sonde_loadable(mono_${name} mono-profiler-${name} ${module_SOURCES})
    target_include_directories(mono_${name} SYSTEM PRIVATE ${mono_INCLUDE_DIRS})
    target_link_libraries(mono_${name} PRIVATE ${module_USES} ${CMAKE_DL_LIBS} Threads::Threads)
  endfunction()
  sonde_mono_module(sonde USES sonde_trace_settings
    SOURCES log/calls.c log/code.c log/counters.c log/early_stubs.c log/early_stubs_${cpu}.c log/events.c log/gc.c
            log/internal_calls.c log/metadata.c log/module.c log/tallies.c)
  sonde_passes_events(mono_sonde)
  sonde_mono_module(sonde_coverage USES sonde_output sonde_coverage_filter
    SOURCES coverage/inlining.c coverage/module.c coverage/statements.c coverage/xml.c final_output.c)
  sonde_mono_module(sonde_aot USES sonde_output sonde_command_server
    SOURCES aot/module.c aot/receiver.c aot/records.c final_output.c)
else()
  message(STATUS "Mono's headers were not found, so its modules are not built (Debian: libmono-2.0-dev)")
endif()

if(JVMTI_INCLUDE_DIR)
  sonde_loadable(sonde_jvm sonde-jvm runtime-hooks/jvm/hook.c runtime-hooks/jvm/methods.c)
  target_include_directories(sonde_jvm SYSTEM PRIVATE ${JVMTI_INCLUDE_DIR} ${JVMTI_INCLUDE_DIR}/linux)
  target_link_libraries(sonde_jvm PRIVATE sonde_source_map ${CMAKE_DL_LIBS})
else()
  message(STATUS "No JDK was found, so the JVM's hook is not built (Debian: default-jdk-headless)")
endif()

add_executable(sonde::command ALIAS sonde)
add_dependencies(sonde sonde_preload)
# The tarball has its own libraries there. The older kind of path also holds for the libraries that those need.
set_target_properties(sonde sonde-mprof-report PROPERTIES INSTALL_RPATH $ORIGIN/../lib/sonde)
set_target_properties(sonde_collector PROPERTIES INSTALL_RPATH $ORIGIN/sonde)
foreach(target sonde sonde-mprof-report sonde_collector)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
if(PROJECT_IS_TOP_LEVEL)
  include(packaging/packages.cmake)
endif()

if(SONDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT SONDE_SANITIZE)
    add_subdirectory(bench)
  endif()
endif()
