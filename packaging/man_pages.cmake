# Writes a man page for each command from its help. Takes HELP2MAN, BIN, VERSION and OUT.
execute_process(COMMAND ${BIN}/sonde --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*Commands:" "" help "${help}")
string(REGEX MATCHALL "\n  [a-z]+ +[^\n]+" lines "${help}")
file(MAKE_DIRECTORY ${OUT})
set(ENV{PATH} ${BIN}:$ENV{PATH})

function(write_page page command summary others)
  string(TOUPPER ${page} title)
  file(WRITE ${OUT}/more.h2m "[NAME]\n${page} \\- ${summary}\n[SEE ALSO]\n${others}\n.PP\n"
                             "The manual is in share/doc/sonde, beside sonde's bin folder.\n")
  execute_process(COMMAND ${HELP2MAN} --no-info --version-string=${VERSION} "--source=sonde ${VERSION}"
                          --include=${OUT}/more.h2m "${command}"
                  OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "\n\\.TH [^\"]*" "\n.TH ${title} " text "${text}")
  # help2man takes a second line of usage for the start of the description.
  string(REGEX REPLACE "\n\\.SH DESCRIPTION\n\\.IP\n(${command}) ([^\n]*)\n\\.PP" "\n.br\n.B \\1\n\\2\n.SH DESCRIPTION" text "${text}")
  file(WRITE ${OUT}/${page}.1 "${text}")
  file(ARCHIVE_CREATE OUTPUT ${OUT}/${page}.1.gz PATHS ${OUT}/${page}.1 FORMAT raw COMPRESSION GZip)
  file(REMOVE ${OUT}/${page}.1 ${OUT}/more.h2m)
endfunction()

foreach(line IN LISTS lines)
  string(REGEX MATCH "([a-z]+) +(.*)" whole "${line}")
  string(APPEND all ".BR sonde\\-${CMAKE_MATCH_1} (1),\n")
  write_page(sonde-${CMAKE_MATCH_1} "sonde ${CMAKE_MATCH_1}" "${CMAKE_MATCH_2}" ".BR sonde (1)")
endforeach()
write_page(sonde-mprof-report sonde-mprof-report "print what Mono's mprof-report does" ".BR sonde (1)")
write_page(sonde sonde "a sampling profiler" "${all}.BR sonde\\-mprof\\-report (1)")
