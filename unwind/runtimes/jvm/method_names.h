// How a Java method is spelt, by the JVM's hook and by the reader of its memory alike.
#pragma once

// As in "java.lang.String.indexOf(String, int)", from the descriptor "(Ljava/lang/String;I)I". The caller
// frees it.
char *java_method_name(const char *class, const char *method, const char *descriptor);
// As in "java.lang.String[]", from a signature. The caller frees it.
char *java_type_name(const char *signature);
