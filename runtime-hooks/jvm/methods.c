#include "runtime-hooks/jvm/methods.h"

#include "unwind/runtimes/jvm/method_names.h"

struct method {
	char *name, *file;
	jint line_count;
	jvmtiLineNumberEntry *lines;
};

static void release(jvmtiEnv *jvmti, void *block)
{
	(*jvmti)->Deallocate(jvmti, block);
}

char *class_name(jvmtiEnv *jvmti, jclass class)
{
	char *signature = NULL;
	(*jvmti)->GetClassSignature(jvmti, class, &signature, NULL);
	// Ljava/lang/String;
	char *name = signature && *signature == 'L' ? must_strndup(signature + 1, strcspn(signature + 1, ";"))
	                                            : must_strdup("?");
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '.';
	release(jvmti, signature);
	return name;
}

char *method_name(jvmtiEnv *jvmti, const char *class_name, jmethodID method)
{
	char *own = NULL, *descriptor = NULL;
	(*jvmti)->GetMethodName(jvmti, method, &own, &descriptor, NULL);
	char *name = java_method_name(class_name, own ? own : "?", descriptor ? descriptor : "");
	release(jvmti, descriptor);
	release(jvmti, own);
	return name;
}

static struct method *describe(jvmtiEnv *jvmti, jmethodID id)
{
	struct method *method = must_new(struct method);
	jclass class = NULL;
	char *file = NULL;
	(*jvmti)->GetMethodDeclaringClass(jvmti, id, &class);
	(*jvmti)->GetSourceFileName(jvmti, class, &file);
	(*jvmti)->GetLineNumberTable(jvmti, id, &method->line_count, &method->lines);
	char *owner = class_name(jvmti, class);
	method->name = method_name(jvmti, owner, id);
	// The file lies in its package's folder.
	const char *dot = strrchr(owner, '.');
	int folder = file && dot ? (int)(dot + 1 - owner) : 0;
	method->file = must_format("%.*s%s", folder, owner, file ? file : "");
	for (int i = 0; i < folder; i++)
		if (method->file[i] == '.')
			method->file[i] = '/';
	release(jvmti, file);
	free(owner);
	return method;
}

struct source_place methods_place(struct map *methods, jvmtiEnv *jvmti, jmethodID id, jint bytecode_index)
{
	struct method *method = map_get_pointer(methods, (uintptr_t)id, 0);
	if (!method)
		map_put_pointer(methods, (uintptr_t)id, 0, method = describe(jvmti, id));
	const jvmtiLineNumberEntry *best = NULL;
	for (const jvmtiLineNumberEntry *entry = method->lines; entry && entry < method->lines + method->line_count;
	     entry++)
		if (entry->start_location <= (bytecode_index < 0 ? 0 : bytecode_index) &&
		    (!best || entry->start_location > best->start_location))
			best = entry;
	return (struct source_place){method->name, method->file, best ? (uint32_t)best->line_number : 0};
}

void methods_free(struct map *methods, jvmtiEnv *jvmti)
{
	map_each (entry, methods) {
		struct method *method = (struct method *)entry->value;
		free(method->name);
		free(method->file);
		release(jvmti, method->lines);
	}
	map_free_with_values(methods);
}
