#include "runtime-hooks/mono/aot/receiver.h"

#include <mono/metadata/appdomain.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/attrdefs.h>
#include <mono/metadata/debug-helpers.h>

#include "base/error.h"

struct search {
	MonoMethodDesc *description;
	MonoMethod *found;
};

static void search_assembly(void *assembly, void *context)
{
	struct search *search = context;
	MonoImage *image = mono_assembly_get_image(assembly);
	if (!search->found && !mono_image_is_dynamic(image))
		search->found = mono_method_desc_search_in_image(search->description, image);
}

static bool can_receive(MonoMethod *method)
{
	MonoMethodSignature *signature = mono_method_signature(method);
	char *parameters = signature ? mono_signature_get_desc(signature, false) : NULL;
	bool fits = parameters && strcmp(parameters, "byte&,int,string") == 0 &&
	            (mono_method_get_flags(method, NULL) & MONO_METHOD_ATTR_STATIC);
	mono_free(parameters);
	return fits;
}

bool receiver_send(const char *description, const bytes_t *profile, const char *argument)
{
	struct search search = {mono_method_desc_new(description, true)};
	mono_assembly_foreach(search_assembly, &search);
	mono_method_desc_free(search.description);
	if (!search.found) {
		say("Cannot find method in loaded assemblies: '%s'. Give send-to-method as Namespace.Class:Method",
		    description);
		return false;
	}
	if (!can_receive(search.found)) {
		say("Method '%s' should have signature void (byte&,int,string), and be static.", description);
		return false;
	}
	MonoObject *exception = NULL;
	void *arguments[] = {profile->items, &(int32_t){(int32_t)profile->count},
	                     argument ? mono_string_new(mono_domain_get(), argument) : NULL};
	mono_runtime_invoke(search.found, NULL, arguments, &exception);
	if (exception)
		say("'%s' threw %s when it was given the AOT profile", description,
		    mono_class_get_name(mono_object_get_class(exception)));
	return !exception;
}
