#include "runtime-hooks/mono/aot/records.h"

#include <mono/metadata/loader.h>
#include <pthread.h>

#include "base/containers/map.h"
#include "runtime-hooks/mono/unlisted.h"

#define MAGIC "AOTPROFILE"

enum record_type { RECORD_END, RECORD_IMAGE, RECORD_TYPE, RECORD_INSTANCE, RECORD_METHOD };
enum { VERSION = 0x10000, DEEPEST_TYPE = 64 };

struct record {
	enum record_type type;
	bytes_t fields;
};

// No thread calls Mono while it holds this, so none is stopped for a collection then.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct record) records; // by id
static struct map record_index;

static void put_number(bytes_t *fields, int32_t number)
{
	bytes_fixed(fields, (uint32_t)number, sizeof number);
}

static void put_text(bytes_t *fields, const char *text)
{
	put_number(fields, (int32_t)strlen(text));
	bytes_append(fields, text, strlen(text));
}

// Takes over the fields. A method that has a record already gives NO_RECORD.
static int32_t add_record(enum record_type type, bytes_t fields)
{
	struct text_key key = map_key_of_bytes(fields.items, fields.count, type);
	pthread_mutex_lock(&lock);
	size_t known = records.count;
	uint32_t id = array_intern_index(&records, &record_index, key.key, key.subkey, {type, fields});
	pthread_mutex_unlock(&lock);
	if (id < known)
		array_free(&fields);
	return id < known && type == RECORD_METHOD ? NO_RECORD : (int32_t)id;
}

static int32_t add_image(MonoImage *image)
{
	bytes_t fields = {0};
	if (mono_image_is_dynamic(image))
		return NO_RECORD;
	put_text(&fields, mono_image_get_name(image));
	put_text(&fields, mono_image_get_guid(image));
	return add_record(RECORD_IMAGE, fields);
}

// The compiler aborts on a name without a dot, so that stays even if there is no namespace.
static char *name_of(MonoClass *class)
{
	char *name = must_strdup(mono_class_get_name(class));
	for (MonoClass *outer; class; class = outer) {
		outer = mono_class_get_nesting_type(class);
		char *longer = outer ? must_format("%s/%s", mono_class_get_name(outer), name)
		                     : must_format("%s.%s", mono_class_get_namespace(class), name);
		free(name);
		name = longer;
	}
	return name;
}

static bool can_be_argument(MonoType *type)
{
	int kind = mono_type_get_type(type);
	return (kind >= MONO_TYPE_VOID && kind <= MONO_TYPE_STRING) || kind == MONO_TYPE_VALUETYPE ||
	       kind == MONO_TYPE_CLASS || kind == MONO_TYPE_GENERICINST || kind == MONO_TYPE_I ||
	       kind == MONO_TYPE_U || kind == MONO_TYPE_OBJECT;
}

static int32_t add_class(MonoClass *class, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): types nest, to at most DEEPEST_TYPE
static int32_t add_arguments(const struct type_arguments *arguments, unsigned depth)
{
	bytes_t fields = {0};
	put_number(&fields, (int32_t)arguments->count);
	for (unsigned i = 0; i < arguments->count; i++) {
		MonoType *type = arguments->types[i];
		int32_t id = depth < DEEPEST_TYPE && can_be_argument(type)
		                 ? add_class(mono_class_from_mono_type(type), depth + 1)
		                 : NO_RECORD;
		if (id == NO_RECORD) {
			array_free(&fields);
			return NO_RECORD;
		}
		put_number(&fields, id);
	}
	return add_record(RECORD_INSTANCE, fields);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int32_t add_class(MonoClass *class, unsigned depth)
{
	const struct generic_context *context = mono_class_get_context(class);
	int32_t image = add_image(mono_class_get_image(class)),
	        arguments = context ? add_arguments(context->of_class, depth) : NO_RECORD;
	if (image == NO_RECORD || (context && arguments == NO_RECORD))
		return NO_RECORD;
	bytes_t fields = {0};
	char *name = name_of(class);
	bytes_byte(&fields, MONO_TYPE_CLASS);
	put_number(&fields, image);
	put_number(&fields, arguments);
	put_text(&fields, name);
	free(name);
	return add_record(RECORD_TYPE, fields);
}

int32_t records_add_method(MonoMethod *method)
{
	// Wrappers have no token.
	int32_t class = mono_method_get_token(method) ? add_class(mono_method_get_class(method), 0) : NO_RECORD;
	MonoMethodSignature *signature = class == NO_RECORD ? NULL : mono_method_signature(method);
	if (!signature)
		return NO_RECORD;
	const struct generic_context *context = mono_method_get_context(method);
	char *text = mono_signature_full_name(signature);
	bytes_t fields = {0};
	put_number(&fields, class);
	put_number(&fields, context && context->of_method ? add_arguments(context->of_method, 0) : NO_RECORD);
	put_number(&fields, (int32_t)mono_signature_get_param_count(signature));
	put_text(&fields, mono_method_get_name(method));
	put_text(&fields, text);
	mono_free(text);
	return add_record(RECORD_METHOD, fields);
}

bytes_t records_snapshot(void)
{
	bytes_t profile = {0};
	bytes_append(&profile, MAGIC, strlen(MAGIC));
	put_number(&profile, VERSION);
	pthread_mutex_lock(&lock);
	array_each (record, &records) {
		bytes_byte(&profile, record->type);
		put_number(&profile, (int32_t)(record - records.items));
		bytes_append(&profile, record->fields.items, record->fields.count);
	}
	pthread_mutex_unlock(&lock);
	bytes_byte(&profile, RECORD_END);
	put_number(&profile, 0);
	return profile;
}
