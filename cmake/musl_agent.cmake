# The agent once more, for programs that are built for musl. CMake has one C compiler, so this has rules of its own.
if(NOT CMAKE_CROSSCOMPILING)
  find_program(SONDE_MUSL_GCC musl-gcc DOC "The compiler of the agent for musl")
endif()
if(NOT SONDE_MUSL_GCC)
  message(STATUS "musl-gcc was not found, so the agent for musl is not built (Debian: musl-tools)")
  return()
endif()

get_directory_property(definitions COMPILE_DEFINITIONS)
get_directory_property(warnings COMPILE_OPTIONS)
list(TRANSFORM definitions PREPEND -D)
# musl has none of the kernel's headers.
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE kernel_headers)
set(flags -std=gnu11 -O2 -g -fPIC -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE -I${PROJECT_SOURCE_DIR}
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. ${kernel_headers} ${definitions} ${warnings})
if(cpu STREQUAL aarch64)
  # libgcc's need a function of glibc's.
  list(APPEND flags -mno-outline-atomics)
endif()

set(objects "")
foreach(target sonde_preload sonde_agent sonde_handler sonde_raw_events sonde_program_kind)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    set(object ${PROJECT_BINARY_DIR}/musl/${name}.o)
    get_filename_component(folder ${object} DIRECTORY)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM COMMAND_EXPAND_LISTS
                       COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                       COMMAND ${SONDE_MUSL_GCC} "${flags}" -MD -MF ${object}.d -c ${source} -o ${object}
                       COMMENT "Building C object musl/${name}.o")
    list(APPEND objects ${object})
  endforeach()
endforeach()

# It names no libc, since glibc's loader would end a program whose preloaded library needs musl's.
set(agent ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde-for-musl.so)
set(exports ${PROJECT_SOURCE_DIR}/runtime-hooks/agent/preload/musl.map)
add_custom_command(OUTPUT ${agent} DEPENDS ${objects} ${exports} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                   COMMAND ${SONDE_MUSL_GCC} -shared -nodefaultlibs -Wl,--gc-sections,-z,now,--version-script=${exports}
                           ${objects} -o ${agent}
                   COMMENT "Linking the agent for musl")
add_custom_target(sonde_musl_agent ALL DEPENDS ${agent})
add_dependencies(sonde sonde_musl_agent)
install(FILES ${agent} DESTINATION lib)
