set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
pkg_check_modules(libunwind IMPORTED_TARGET libunwind)

add_executable(gaps gaps.c)
if(libunwind_FOUND)
  add_executable(unwind unwind.c)
  target_link_libraries(unwind PRIVATE sonde_unwind sonde_handler PkgConfig::libunwind)
endif()
