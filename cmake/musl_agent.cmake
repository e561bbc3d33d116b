# The agent once more, for programs that are built for musl. CMake has one C compiler, so this has rules of its own.
set(agent_parts sonde_wrappers sonde_agent sonde_handler sonde_raw_events sonde_program_kind)

# The agent for glibc must load under musl too, which has no fortified functions, nor what libgcc's atomics need.
set(plain_calls -U_FORTIFY_SOURCE)
if(cpu STREQUAL aarch64)
  list(APPEND plain_calls -mno-outline-atomics)
endif()
foreach(target sonde_heap ${agent_parts})
  target_compile_options(${target} PRIVATE ${plain_calls})
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  find_program(SONDE_MUSL_GCC musl-gcc DOC "The compiler of the agent for musl")
endif()
if(NOT SONDE_MUSL_GCC)
  message(STATUS "musl-gcc was not found, so the agent for musl is not built (Debian: musl-tools)")
  return()
endif()

# musl has none of the kernel's headers.
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE kernel_headers)
set(musl_flags -std=gnu11 -O2 -g -fPIC -fvisibility=hidden -fno-stack-protector -ffunction-sections ${plain_calls}
               -D_GNU_SOURCE -DSONDE_VERSION="${PROJECT_VERSION}" -I${PROJECT_SOURCE_DIR} ${kernel_headers}
               -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -Wall -Wconversion)
if(SONDE_WERROR)
  list(APPEND musl_flags -Werror)
endif()

set(musl_objects "")
foreach(target IN LISTS agent_parts)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    set(object ${PROJECT_BINARY_DIR}/musl/${name}.o)
    get_filename_component(folder ${object} DIRECTORY)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
                       COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                       COMMAND ${SONDE_MUSL_GCC} "${musl_flags}" -MD -MF ${object}.d -c ${source} -o ${object}
                       COMMENT "Building C object musl/${name}.o")
    list(APPEND musl_objects ${object})
  endforeach()
endforeach()

# It names no libc, since glibc's loader would end a program whose preloaded library needs musl's.
set(musl_agent ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde-for-musl.so)
# Under --heap, a musl program is sampled as ever, and passes the heap hooks on to a glibc program.
set(musl_agent_for_heap ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/heap-sonde-for-musl.so)
set(exports ${PROJECT_SOURCE_DIR}/runtime-hooks/agent/preload/musl.map)
add_custom_command(OUTPUT ${musl_agent} DEPENDS ${musl_objects} ${exports} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                   COMMAND ${SONDE_MUSL_GCC} -shared -nodefaultlibs -Wl,--gc-sections,-z,now,--version-script=${exports}
                           ${musl_objects} -o ${musl_agent}
                   COMMAND ${CMAKE_COMMAND} -E create_symlink sonde-for-musl.so ${musl_agent_for_heap}
                   COMMENT "Linking the agent for musl")
add_custom_target(sonde_musl_agent ALL DEPENDS ${musl_agent})
add_dependencies(sonde sonde_musl_agent)
install(FILES ${musl_agent} ${musl_agent_for_heap} DESTINATION lib)
