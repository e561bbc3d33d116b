// What is remembered of instruction sequences.
//
// One can be freed, and another take its address. The address of its body and the frame's PC mostly tell. But
// the allocator can repeat those too, so it is read again from time to time, and the more often the younger it
// is.
#include "base/text.h"
#include "sampler/runtimes/ruby/ruby.h"

enum { LARGEST_HEAD = 256, MOST_ISEQS = 1 << 17 };

static uint32_t read_function(const struct ruby_layout *layout, struct thread *thread, const uint64_t *body)
{
	char *name = ruby_read_string(layout, thread, body[layout->label / 8]),
	     *file = ruby_read_path(layout, thread, body[layout->path / 8]);
	uint32_t function =
	    script_function(thread->process->collector, "rb", name, file,
	                    name && text_starts_with(name, "block ") ? ruby_int_at(body, layout->first_line) : 0);
	free(name);
	free(file);
	return function;
}

// Leaves what is known as it is if there is no instruction sequence now, as after the process has ended.
static void read_again(struct ruby *ruby, struct thread *thread, uint64_t address, struct ruby_iseq *iseq)
{
	const struct ruby_layout *layout = ruby->layout;
	uint64_t object[LARGEST_HEAD / sizeof(uint64_t)], body[LARGEST_HEAD / sizeof(uint64_t)];
	iseq->checked_at = clock_now();
	if (!thread_read_memory(thread, address, object, layout->body + sizeof *object) ||
	    (object[0] & layout->iseq_mask) != layout->iseq_type ||
	    !thread_read_memory(thread, object[layout->body / 8], body, layout->entry_index + sizeof *body))
		return;
	struct ruby_iseq found = {script_identity(object + layout->body / 8, sizeof *object),
	                          iseq->checked_at,
	                          iseq->checked_at,
	                          read_function(layout, thread, body),
	                          ruby_int_at(body, layout->first_line),
	                          body[layout->bytecode / 8],
	                          ruby_int_at(body, layout->bytecode_words)};
	if (!found.function || (found.function == iseq->function && found.identity == iseq->identity &&
	                        found.bytecode == iseq->bytecode && found.words == iseq->words))
		return;
	array_free(&iseq->lines);
	*iseq = found;
	ruby_read_lines(thread, layout, body, iseq);
	// The bytecode has the address of each instruction's handler.
	if (!ruby->core)
		thread_read_memory(thread, iseq->bytecode, &ruby->instruction, sizeof ruby->instruction);
}

const struct ruby_iseq *ruby_iseq_at(struct ruby *ruby, struct thread *thread, uint64_t address,
                                     uint64_t identity, uint64_t pc)
{
	struct ruby_iseq *iseq = map_get_pointer(&ruby->iseqs, address, 0);
	if (!iseq) {
		if (ruby->iseqs.count >= MOST_ISEQS)
			ruby_free_iseqs(ruby);
		map_put_pointer(&ruby->iseqs, address, 0, iseq = must_new(struct ruby_iseq));
	}
	if (!iseq->function || (identity && identity != iseq->identity) ||
	    script_is_due_for_check(ruby->now, iseq->checked_at,
	                            ruby_iseq_has(iseq, pc) ? iseq->first_seen : iseq->checked_at))
		read_again(ruby, thread, address, iseq);
	return iseq->function && (!identity || identity == iseq->identity) ? iseq : NULL;
}

void ruby_free_iseqs(struct ruby *ruby)
{
	map_each (entry, &ruby->iseqs)
		array_free(&((struct ruby_iseq *)entry->value)->lines);
	map_free_with_values(&ruby->iseqs);
}
