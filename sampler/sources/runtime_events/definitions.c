// Gives methods, classes and vtables the log's own ids, and sees to it that each is defined before its first
// use.
#include "sampler/sources/runtime_events/tracing.h"

static struct log_id *id_for(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id)
{
	return array_intern(&tracing->ids, &tracing->id_index, runtime_id, kind, {0});
}

static uint64_t meaning_of(const char *name)
{
	return map_key_of_text(name, 0).key | 1;
}

static void define(struct tracing *tracing, const struct runtime_event *definition)
{
	log_define(tracing->process->collector->log, definition);
	tracing->process->collector->logged_since_flush++;
}

// The id to define, or 0 if the log has that already.
static uint64_t id_to_define(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id, uint64_t meaning,
                             const struct runtime_event *definition)
{
	bool has_code = kind == ID_METHOD && definition->id;
	struct log_id known = *id_for(tracing, kind, runtime_id);
	if (known.meaning == meaning && (known.has_code || !has_code))
		return 0;
	bool is_reused = known.meaning && known.meaning != meaning;
	// The events that came before mean the old one.
	if (is_reused)
		tracing_drain(tracing, definition->time);
	known.id = known.id && !is_reused ? known.id : ++tracing->last_id[kind];
	*id_for(tracing, kind, runtime_id) = (struct log_id){known.id, meaning, has_code};
	tracing_recent(tracing, kind, runtime_id)->id = 0;
	return known.id;
}

// It stands until the runtime gives a real one.
static uint64_t class_of(struct tracing *tracing, uint64_t runtime_id)
{
	struct log_id *known = id_for(tracing, ID_CLASS, runtime_id);
	if (!known->id)
		define(tracing, &(struct runtime_event){EVENT_CLASS, .id = known->id = ++tracing->last_id[ID_CLASS],
		                                        .text = MARKER_UNKNOWN});
	return known->id;
}

void tracing_define(struct tracing *tracing, const struct runtime_event *definition)
{
	struct runtime_event own = *definition;
	bool is_new = true;
	if (own.type == EVENT_METHOD) {
		own.method = id_to_define(tracing, ID_METHOD, own.method, meaning_of(own.text), definition);
		is_new = own.method;
	} else if (own.type == EVENT_CLASS) {
		own.id = id_to_define(tracing, ID_CLASS, own.id, meaning_of(own.text), definition);
		is_new = own.id;
	} else if (own.type == EVENT_VTABLE) {
		own.parent = class_of(tracing, own.parent);
		own.id = id_to_define(tracing, ID_VTABLE, own.id, own.parent, definition);
		is_new = own.id;
	}
	if (is_new)
		define(tracing, &own);
}

static uint64_t method_of(struct tracing *tracing, uint64_t runtime_id)
{
	struct log_id *known = id_for(tracing, ID_METHOD, runtime_id);
	if (!LIKELY(known->id))
		define(tracing,
		       &(struct runtime_event){EVENT_METHOD, .method = known->id = ++tracing->last_id[ID_METHOD],
		                               .text = MARKER_UNKNOWN});
	return known->id;
}

static uint64_t vtable_of(struct tracing *tracing, uint64_t runtime_id)
{
	uint64_t id = id_for(tracing, ID_VTABLE, runtime_id)->id;
	if (LIKELY(id))
		return id;
	// A runtime without vtables gives the class. Otherwise a real definition has to take a new id, since
	// mprof-report keeps a vtable's first class.
	uint64_t class = class_of(tracing, map_get(&tracing->id_index, runtime_id, ID_CLASS) ? runtime_id : 0);
	*id_for(tracing, ID_VTABLE, runtime_id) = (struct log_id){id = ++tracing->last_id[ID_VTABLE], class};
	define(tracing, &(struct runtime_event){EVENT_VTABLE, .id = id, .parent = class});
	return id;
}

uint64_t tracing_find_id(struct tracing *tracing, enum id_kind kind, uint64_t runtime_id)
{
	return (kind == ID_METHOD ? method_of : vtable_of)(tracing, runtime_id);
}

uint64_t tracing_made_up_method(struct tracing *tracing, const char *name)
{
	struct log_id *known = id_for(tracing, ID_MADE_UP, meaning_of(name));
	if (!known->id)
		define(tracing, &(struct runtime_event){
		                    EVENT_METHOD, .method = known->id = ++tracing->last_id[ID_METHOD], .text = name});
	return known->id;
}

void tracing_alias_method(struct tracing *tracing, uint64_t runtime_id, const char *name)
{
	if (!map_get(&tracing->id_index, meaning_of(name), ID_MADE_UP))
		return;
	uint64_t id = id_for(tracing, ID_MADE_UP, meaning_of(name))->id;
	struct log_id *known = id_for(tracing, ID_METHOD, runtime_id);
	known->id = known->id ? known->id : id;
}
