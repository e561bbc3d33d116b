#include "runtime-hooks/jvm/allocations.h"

#include "runtime-hooks/jvm/methods.h"
#include "unwind/runtimes/jvm/method_names.h"

static const struct object_sampler *sampler;

// The tag lasts as long as the object, wherever that moves.
static void JNICALL on_allocated(jvmtiEnv *jvmti, UNUSED JNIEnv *jni, UNUSED jthread thread, jobject object,
                                 jclass class, jlong size)
{
	char *signature = NULL;
	(*jvmti)->GetClassSignature(jvmti, class, &signature, NULL);
	char *type = java_type_name(signature ? signature : ""), *name = must_format("new %s", type);
	uint64_t id = sampler->allocated((uint64_t)size, name);
	if (id && (*jvmti)->SetTag(jvmti, object, (jlong)id) != JVMTI_ERROR_NONE)
		sampler->freed(id);
	free(name);
	free(type);
	(*jvmti)->Deallocate(jvmti, (unsigned char *)signature);
}

static void JNICALL on_freed(UNUSED jvmtiEnv *jvmti, jlong tag)
{
	sampler->freed((uint64_t)tag);
}

void allocations_start(jvmtiEnv *jvmti, const struct notifier *notifier, jvmtiEventCallbacks *callbacks)
{
	jvmtiCapabilities possible = {0}, wanted = {.can_generate_sampled_object_alloc_events = 1,
	                                            .can_tag_objects = 1,
	                                            .can_generate_object_free_events = 1};
	sampler = notifier->objects;
	if (!sampler)
		return;
	// JDK 8 does not know that bit.
	(*jvmti)->GetPotentialCapabilities(jvmti, &possible);
	if (!possible.can_generate_sampled_object_alloc_events ||
	    (*jvmti)->AddCapabilities(jvmti, &wanted) != JVMTI_ERROR_NONE) {
		notifier->note(HEAP_NOTE_PREFIX "Java objects are not sampled, since that takes JDK 11 or later, and "
		                                "no other agent that samples them");
		return;
	}
	uint64_t interval = sampler->begin((const void *)(*jvmti)->SetTag);
	if (!interval)
		return;
	(*jvmti)->SetHeapSamplingInterval(jvmti, interval == 1 ? 0 : (jint)interval);
	callbacks->SampledObjectAlloc = on_allocated;
	callbacks->ObjectFree = on_freed;
	(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, NULL);
	(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_OBJECT_FREE, NULL);
}
