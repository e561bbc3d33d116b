// The names and lines of Java methods, asked of the JVM once each.
#pragma once

#include <jvmti.h>

#include "unwind/jit/source_map.h"

// As in "java.lang.String.hashCode()". The caller frees the result of either.
char *method_name(jvmtiEnv *jvmti, const char *class_name, jmethodID method);
char *class_name(jvmtiEnv *jvmti, jclass class);

// `methods` holds those of one compiled method and all that it inlines, by id. The place lives as long as it
// does.
struct source_place methods_place(struct map *methods, jvmtiEnv *jvmti, jmethodID id, jint bytecode_index);
void methods_free(struct map *methods, jvmtiEnv *jvmti);
