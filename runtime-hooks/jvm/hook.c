// libsonde-jvm.so, a JVMTI agent that reports HotSpot's code to `sonde record`. It never walks a stack.
#include <dlfcn.h>
#include <jvmti.h>
#include <jvmticmlr.h>

#include "runtime-hooks/jvm/allocations.h"
#include "runtime-hooks/jvm/methods.h"
#include "sampler/protocol/notifier.h"
#include "unwind/arch/machine.h"

static const struct notifier *notifier;
static bool ids_are_pointers;

// Each entry describes the instructions that end at its address.
static bytes_t map_source(jvmtiEnv *jvmti, struct map *methods, const char *start,
                          const jvmtiCompiledMethodLoadRecordHeader *record)
{
	struct source_map_builder builder = {0};
	source_places_t places = {0};
	while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
		record = record->next;
	const jvmtiCompiledMethodLoadInlineRecord *info = (const void *)record;
	uint64_t offset = 0;
	for (jint i = 0; info && i < info->numpcs; i++) {
		const PCStackInfo *entry = &info->pcinfo[i];
		places.count = 0;
		for (jint depth = 0; depth < entry->numstackframes; depth++)
			array_push(&places, methods_place(methods, jvmti, entry->methods[depth], entry->bcis[depth]));
		source_map_add(&builder, offset, places.items, places.count);
		offset = (uint64_t)((const char *)entry->pc - start);
	}
	source_map_add(&builder, offset, NULL, 0);
	array_free(&places);
	return source_map_finish(&builder);
}

static void JNICALL on_method_compiled(jvmtiEnv *jvmti, jmethodID method, jint size, const void *start,
                                       UNUSED jint map_length, UNUSED const jvmtiAddrLocationMap *map,
                                       const void *record)
{
	struct map methods = {0};
	bytes_t source = map_source(jvmti, &methods, start, record);
	notifier->code_loaded(&(struct generated_code){.start = (uintptr_t)start,
	                                               .bytes = start,
	                                               .size = (size_t)size,
	                                               .name = methods_place(&methods, jvmti, method, 0).function,
	                                               .style = FRAMES_OF_HOTSPOT,
	                                               .source_map = source.items,
	                                               .source_map_size = source.count});
	array_free(&source);
	methods_free(&methods, jvmti);
}

static void JNICALL on_method_unloaded(UNUSED jvmtiEnv *jvmti, UNUSED jmethodID method, const void *start)
{
	notifier->code_unloaded(start, 1);
}

static enum frame_style style_of_stub(const char *name)
{
	if (strcmp(name, "Interpreter") == 0)
		return FRAMES_OF_HOTSPOT_INTERPRETER;
	return !HAS_LINK_REGISTER && strstr(name, "I2C/C2I") ? FRAMES_OF_HOTSPOT_ADAPTER : FRAMES_OF_HOTSPOT;
}

static void JNICALL on_stub(UNUSED jvmtiEnv *jvmti, const char *name, const void *start, jint size)
{
	notifier->code_loaded(&(struct generated_code){.start = (uintptr_t)start,
	                                               .bytes = start,
	                                               .size = (size_t)size,
	                                               .name = name,
	                                               .is_stub = true,
	                                               .style = style_of_stub(name)});
}

// An interpreter's frame holds HotSpot's own record of its method, to which a jmethodID points.
static void JNICALL on_class_prepared(jvmtiEnv *jvmti, UNUSED JNIEnv *jni, UNUSED jthread thread, jclass class)
{
	jint count = 0;
	jmethodID *methods = NULL;
	if (!ids_are_pointers || (*jvmti)->GetClassMethods(jvmti, class, &count, &methods) != JVMTI_ERROR_NONE)
		return;
	bytes_t entries = {0};
	for (jint i = 0; i < count; i++) {
		char *name = method_name(jvmti, "", methods[i]);
		bytes_append(&entries, methods[i], sizeof(uint64_t));
		bytes_string(&entries, name);
		free(name);
	}
	char *owner = class_name(jvmti, class);
	notifier->methods_named(owner, entries.items, entries.count);
	free(owner);
	array_free(&entries);
	(*jvmti)->Deallocate(jvmti, (unsigned char *)methods);
}

// The first classes and methods come before any event can.
static void JNICALL on_started(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
	jint count = 0;
	jclass *classes = NULL;
	(*jvmti)->GetLoadedClasses(jvmti, &count, &classes);
	for (jint i = 0; i < count; i++) {
		on_class_prepared(jvmti, jni, thread, classes[i]);
		(*jni)->DeleteLocalRef(jni, classes[i]);
	}
	(*jvmti)->Deallocate(jvmti, (unsigned char *)classes);
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static bool is_hotspot(jvmtiEnv *jvmti)
{
	char *name = NULL;
	(*jvmti)->GetSystemProperty(jvmti, "java.vm.name", &name);
	bool is = name && (strstr(name, "Server VM") || strstr(name, "Client VM"));
	(*jvmti)->Deallocate(jvmti, (unsigned char *)name);
	return is;
}

// It never fails, since that would end the JVM.
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, UNUSED char *options, UNUSED void *reserved)
{
	static const jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT, JVMTI_EVENT_CLASS_PREPARE,
	                                    JVMTI_EVENT_COMPILED_METHOD_LOAD, JVMTI_EVENT_COMPILED_METHOD_UNLOAD,
	                                    JVMTI_EVENT_DYNAMIC_CODE_GENERATED};
	__typeof__(sonde_private_join) *join = dlsym(RTLD_DEFAULT, "sonde_private_join");
	jvmtiEnv *jvmti;
	notifier = join ? join(SONDE_VERSION) : NULL;
	if (!notifier || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0) != JNI_OK || !is_hotspot(jvmti))
		return JNI_OK;
	// From JDK 26 a jmethodID is a key into a table (JDK-8268406). JVMTI has the JDK's version from 11 on.
	enum { LAST_WITH_POINTERS = 25 };
	jint version = JVMTI_VERSION_MASK_MAJOR;
	(*jvmti)->GetVersionNumber(jvmti, &version);
	ids_are_pointers = (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR <= LAST_WITH_POINTERS;
	if (!ids_are_pointers)
		notifier->note("interpreted Java methods have no names from JDK 26 on, and show as Interpreter");
	jvmtiCapabilities capabilities = {.can_generate_compiled_method_load_events = 1,
	                                  .can_get_source_file_name = 1,
	                                  .can_get_line_numbers = 1};
	jvmtiEventCallbacks callbacks = {.VMInit = on_started,
	                                 .ClassPrepare = on_class_prepared,
	                                 .CompiledMethodLoad = on_method_compiled,
	                                 .CompiledMethodUnload = on_method_unloaded,
	                                 .DynamicCodeGenerated = on_stub};
	(*jvmti)->AddCapabilities(jvmti, &capabilities);
	allocations_start(jvmti, notifier, &callbacks);
	(*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
	for (size_t i = 0; i < COUNT_OF(events); i++)
		(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
	return JNI_OK;
}
