# The manual, completion, and what `cpack` makes: a .deb and a tarball.
set(packaging ${CMAKE_CURRENT_LIST_DIR})
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/sonde)
install(FILES LICENSE DESTINATION share/doc/sonde RENAME copyright)
# These are linked in, so no package of their own brings their licences.
foreach(package libmd-dev libiberty-dev libxxhash-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/sonde/licences RENAME ${package} OPTIONAL)
endforeach()
install(DIRECTORY docs examples DESTINATION share/doc/sonde USE_SOURCE_PERMISSIONS)
install(FILES ${packaging}/sonde.bash DESTINATION share/bash-completion/completions RENAME sonde)
install(FILES ${packaging}/_sonde DESTINATION share/zsh/vendor-completions)

find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT CMAKE_CROSSCOMPILING AND NOT SONDE_SANITIZE)
  set(pages ${PROJECT_BINARY_DIR}/man1)
  add_custom_command(OUTPUT ${pages}/sonde.1.gz DEPENDS sonde sonde-mprof-report ${packaging}/man_pages.cmake
                     COMMAND ${CMAKE_COMMAND} -DHELP2MAN=${HELP2MAN} -DBIN=${PROJECT_BINARY_DIR}/bin
                             -DVERSION=${PROJECT_VERSION} -DOUT=${pages} -P ${packaging}/man_pages.cmake)
  add_custom_target(man_pages ALL DEPENDS ${pages}/sonde.1.gz)
  install(DIRECTORY ${pages} DESTINATION share/man)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The sonde project")
set(CPACK_PACKAGE_DESCRIPTION "It samples by CPU time, wall-clock time or hardware event, gives whole stacks
through native and JIT code, and replaces Mono's log, coverage and AOT profilers.")
set(CPACK_PACKAGE_FILE_NAME sonde-${PROJECT_VERSION}-linux-${cpu})
set(CPACK_PRE_BUILD_SCRIPTS ${packaging}/bundle_libraries.cmake)
find_library(CPACK_SONDE_PFM_LIBRARY libpfm.so.4 REQUIRED)
find_library(CPACK_SONDE_UNWIND_LIBRARY libunwind-${cpu}.so.8 REQUIRED)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# These are loaded only when they are needed, so dpkg-shlibdeps cannot tell.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libpfm4, libunwind8")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "mono-runtime, libllvm19 | libllvm15 | libllvm14")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
