# Writes the initializers of a table of system call names, from the kernel's headers.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(WRITE ${generated}/system_calls.h "#include <sys/syscall.h>\n")
execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E ${generated}/system_calls.h OUTPUT_VARIABLE macros)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" calls "${macros}")
list(SORT calls)
list(TRANSFORM calls REPLACE "#define SYS_(.*)" "[SYS_\\1] = \"\\1\",\n")
string(JOIN "" initializers ${calls})
file(CONFIGURE OUTPUT ${generated}/system_call_names.inc CONTENT "${initializers}")
