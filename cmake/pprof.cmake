# Generates the messages of report/export/pprof.proto while configuring, so that linters need no build.
pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)
set(schema ${PROJECT_SOURCE_DIR}/report/export/pprof.proto)
set(messages ${PROJECT_BINARY_DIR}/generated/pprof)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
if(${schema} IS_NEWER_THAN ${messages}/pprof.pb-c.c)
  file(MAKE_DIRECTORY ${messages})
  execute_process(COMMAND ${PROTOC_C} --c_out=${messages} pprof.proto WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/report/export
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
add_library(sonde_pprof_messages STATIC ${messages}/pprof.pb-c.c)
target_include_directories(sonde_pprof_messages SYSTEM PUBLIC ${messages})
target_link_libraries(sonde_pprof_messages PUBLIC PkgConfig::protobuf_c)
