# libsonde.so and sonde.h, as sonde::sonde, with the files by which other projects find them.
include(CMakePackageConfigHelpers)

set(library ${PROJECT_SOURCE_DIR}/runtime-hooks/library)
sonde_loadable(sonde_library sonde runtime-hooks/library)
add_library(sonde::sonde ALIAS sonde_library)
set_target_properties(sonde_library PROPERTIES EXPORT_NAME sonde VERSION ${PROJECT_VERSION} SOVERSION 0
                                               LINK_DEPENDS ${library}/sonde.map)
target_link_libraries(sonde_library PRIVATE sonde_source_map ${CMAKE_DL_LIBS} Threads::Threads)
target_link_options(sonde_library PRIVATE LINKER:--version-script=${library}/sonde.map)
sonde_passes_events(sonde_library)
add_dependencies(sonde_library sonde_collector)

configure_file(${library}/sonde.h ${PROJECT_BINARY_DIR}/include/sonde.h COPYONLY)
target_include_directories(sonde_library INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                                   $<INSTALL_INTERFACE:include>)
install(FILES ${library}/sonde.h DESTINATION include)

install(TARGETS sonde_library EXPORT sonde LIBRARY DESTINATION lib)
install(EXPORT sonde NAMESPACE sonde:: DESTINATION lib/cmake/sonde FILE sonde-config.cmake)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sonde-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sonde-config-version.cmake DESTINATION lib/cmake/sonde)

configure_file(${CMAKE_CURRENT_LIST_DIR}/sonde.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/sonde.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/sonde.pc DESTINATION lib/pkgconfig)
