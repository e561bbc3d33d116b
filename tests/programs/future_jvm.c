// future_jvm HOOK: stands in for JDK 26, whose jmethodIDs are small numbers, and tells the hook of one class.
#include <dlfcn.h>
#include <jvmti.h>
#include <string.h>

#include "work.h"

static jvmtiEventCallbacks callbacks;
static struct jvmtiInterface_1_ functions;
static jvmtiEnv environment = &functions;

static jvmtiError succeed(void)
{
	return JVMTI_ERROR_NONE;
}

static jvmtiError get_property(jvmtiEnv *jvmti, const char *name, char **value)
{
	*value = (char *)"OpenJDK 64-Bit Server VM";
	return jvmti && name ? JVMTI_ERROR_NONE : JVMTI_ERROR_NULL_POINTER;
}

static jvmtiError get_version(jvmtiEnv *jvmti, jint *version)
{
	*version = JVMTI_VERSION_INTERFACE_JVMTI | 26 << JVMTI_VERSION_SHIFT_MAJOR;
	return jvmti ? JVMTI_ERROR_NONE : JVMTI_ERROR_NULL_POINTER;
}

static jvmtiError set_callbacks(jvmtiEnv *jvmti, const jvmtiEventCallbacks *given, jint size)
{
	memcpy(&callbacks, given, (size_t)size < sizeof callbacks ? (size_t)size : sizeof callbacks);
	return jvmti ? JVMTI_ERROR_NONE : JVMTI_ERROR_NULL_POINTER;
}

static jvmtiError get_methods(jvmtiEnv *jvmti, jclass class, jint *count, jmethodID **methods)
{
	static jmethodID ids[] = {(jmethodID)1, (jmethodID)2};
	*count = 2;
	*methods = ids;
	return jvmti && !class ? JVMTI_ERROR_NONE : JVMTI_ERROR_NULL_POINTER;
}

static jint get_environment(JavaVM *vm, void **result, jint version)
{
	*result = &environment;
	return vm && version ? JNI_OK : JNI_ERR;
}

int main(int count, char **arguments)
{
	JavaVM vm = &(struct JNIInvokeInterface_){.GetEnv = get_environment};
	for (void **function = (void **)&functions; function < (void **)(&functions + 1); function++)
		*function = (void *)succeed;
	functions.GetSystemProperty = get_property;
	functions.GetVersionNumber = get_version;
	functions.SetEventCallbacks = set_callbacks;
	functions.GetClassMethods = get_methods;
	__typeof__(Agent_OnLoad) *load = count == 2 ? dlsym(dlopen(arguments[1], RTLD_NOW), "Agent_OnLoad") : NULL;
	CHECK(load && load(&vm, NULL, NULL) == JNI_OK && callbacks.ClassPrepare);
	callbacks.ClassPrepare(&environment, NULL, NULL, NULL);
	puts("ok");
}
