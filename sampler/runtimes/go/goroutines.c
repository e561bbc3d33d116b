// Lists Go's parked goroutines as tasks, each at its position in runtime.allgs. That list only grows, and its
// records are reused but never move.
//
// Each poll reads all the records in a few large pieces, and then the stacks of those that have changed. The
// program runs on meanwhile, so a stack counts only if its record is the same before and after it was copied.
#include "sampler/runtimes/go/program.h"
#include "sampler/target/target.h"

#define SHORTEST_SEARCH_INTERVAL (2 * MILLISECOND)
#define LONGEST_SEARCH_INTERVAL SECOND

enum {
	MOST_GOROUTINES = 200000,
	MOST_FRAMES = 16 << 20, // of all together; past that, each keeps only its innermost
	FEWEST_FRAMES = 16,
	LARGEST_STACK_COPY = 256 << 10,
	LARGEST_RECORD = 512,
	LARGEST_PIECE = 64 << 10,
	WIDEST_GAP = 4 << 10, // in a piece; copying that much costs less than another system call
	// A goroutine's count of turns wraps at 256, so one that seems unchanged is still read anew at this pace.
	POLLS_BETWEEN_CHECKS = 128,
};

// All words, so that two can be compared as memory.
struct record {
	uint64_t stack_low, stack_high, sp, pc, id, reason, turn;
	uint64_t is_parked;
};

struct goroutine {
	uint64_t address;
	struct record record;
	uint64_t *frames; // NULL unless it is parked
	uint32_t frame_count;
	enum walk_end end;
};

struct place {
	uint64_t address;
	uint32_t position;
};

struct go {
	struct process *process;
	struct go_program program;
	ARRAY(struct goroutine) goroutines;
	ARRAY(struct place) by_address;
	bytes_t piece, stack;
	uint64_t polls, frame_count;
};

// Every process gets one of these.
struct go_state {
	uint64_t next_search;
	struct go *go; // NULL until it is found
};

static size_t record_size(const struct go_layout *layout)
{
	return max_u64(max_u64(layout->turn, layout->reason), layout->id) + WORD;
}

static uint64_t field(const uint8_t *bytes, size_t offset, size_t size)
{
	uint64_t value = 0;
	memcpy(&value, bytes + offset, size);
	return value;
}

// One that helps the garbage collector has the status of waiting, but is still on its thread.
static struct record parse_record(const struct go_layout *layout, const uint8_t *bytes, uint64_t address)
{
	bool is_parked = (field(bytes, layout->status, sizeof(uint32_t)) & ~layout->scanned) == layout->waiting &&
	                 !field(bytes, layout->thread, WORD) && field(bytes, layout->self, WORD) == address;
	return (struct record){field(bytes, layout->stack_low, WORD),
	                       field(bytes, layout->stack_high, WORD),
	                       field(bytes, layout->saved_sp, WORD),
	                       field(bytes, layout->saved_pc, WORD),
	                       field(bytes, layout->id, WORD),
	                       bytes[layout->reason],
	                       bytes[layout->turn],
	                       is_parked};
}

static struct record read_record(const struct go *go, uint64_t address)
{
	uint8_t bytes[LARGEST_RECORD];
	size_t size = min_u64(record_size(go->program.layout), sizeof bytes);
	return target_read_memory(go->process->pid, address, bytes, size) == size
	           ? parse_record(go->program.layout, bytes, address)
	           : (struct record){0};
}

static bool are_same(const struct record *a, const struct record *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

static void keep_walk(struct go *go, struct goroutine *goroutine, size_t size)
{
	const struct record *record = &goroutine->record;
	struct observation seen = {.memory = {{{record->sp, size, go->stack.items}}}, .starts_at_call = true};
	register_set(&seen.registers, REGISTER_PC, record->pc);
	register_set(&seen.registers, REGISTER_SP, record->sp);
	struct walk walk = stacks_walk(go->process, &seen);
	if (!walk.count)
		return;
	size_t limit = go->process->collector->options.max_frames,
	       room = max_u64(saturating_sub(MOST_FRAMES, go->frame_count), FEWEST_FRAMES);
	goroutine->frame_count = (uint32_t)min_u64(walk.count, min_u64(limit, room));
	goroutine->end = goroutine->frame_count == walk.count ? walk.end
	                 : limit <= room                      ? WALK_FRAME_LIMIT
	                                                      : WALK_PAST_COPY;
	go->frame_count += goroutine->frame_count;
	goroutine->frames = must_calloc(goroutine->frame_count, sizeof *goroutine->frames);
	for (size_t i = 0; i < goroutine->frame_count; i++)
		goroutine->frames[i] = walk.frames[i].address;
}

// The piece is old by now. If it decided, a brief wait would have to last until this second reading to count.
static void read_anew(struct go *go, struct goroutine *goroutine)
{
	const struct record *record = &goroutine->record;
	free(goroutine->frames);
	goroutine->frames = NULL;
	go->frame_count -= goroutine->frame_count;
	goroutine->frame_count = 0;
	goroutine->record = read_record(go, goroutine->address);
	if (!record->is_parked || record->sp < record->stack_low || record->sp >= record->stack_high)
		return;
	size_t size = min_u64(record->stack_high - record->sp, LARGEST_STACK_COPY);
	size = target_read_memory(go->process->pid, record->sp, array_reserve(&go->stack, size), size);
	struct record after = read_record(go, goroutine->address);
	if (size && are_same(record, &after))
		keep_walk(go, goroutine, size);
}

static void update(struct go *go, uint32_t position, const struct record *now)
{
	struct goroutine *goroutine = &go->goroutines.items[position];
	bool is_same = are_same(&goroutine->record, now);
	bool is_due = !goroutine->frames || (position + go->polls) % POLLS_BETWEEN_CHECKS == 0;
	if (!is_same || (now->is_parked && is_due))
		read_anew(go, goroutine);
}

static void read_records(struct go *go)
{
	const struct place *places = go->by_address.items;
	size_t size = record_size(go->program.layout);
	uint8_t *piece = array_reserve(&go->piece, LARGEST_PIECE + size);
	for (size_t first = 0, end; first < go->by_address.count; first = end) {
		uint64_t start = places[first].address;
		for (end = first + 1; end < go->by_address.count && places[end].address - start <= LARGEST_PIECE &&
		                      places[end].address - places[end - 1].address <= WIDEST_GAP;)
			end++;
		size_t got = target_read_memory(go->process->pid, start, piece, places[end - 1].address - start + size);
		for (const struct place *place = places + first; place < places + end; place++) {
			uint64_t offset = place->address - start;
			struct record now = offset + size <= got
			                        ? parse_record(go->program.layout, piece + offset, place->address)
			                        : (struct record){0};
			update(go, place->position, &now);
		}
	}
}

// The slice's words are not written at once, and an outgrown array is freed. So a new entry counts only if it
// leads to a goroutine, and the slice has not moved meanwhile.
static void find_new_goroutines(struct go *go)
{
	struct {
		uint64_t array, count;
	} list, after;
	int pid = go->process->pid;
	size_t known = go->goroutines.count;
	if (target_read_memory(pid, go->program.goroutines, &list, sizeof list) != sizeof list ||
	    list.count <= known)
		return;
	if (list.count > MOST_GOROUTINES)
		log_note(go->process->collector->log, "only the first 200,000 goroutines of a process are shown");
	size_t size = (min_u64(list.count, MOST_GOROUTINES) - known) * WORD;
	size = target_read_memory(pid, list.array + known * WORD, array_reserve(&go->piece, size), size);
	if (target_read_memory(pid, go->program.goroutines, &after, sizeof after) != sizeof after ||
	    after.array != list.array)
		return;
	for (size_t at = 0; at + WORD <= size; at += WORD) {
		uint64_t address = field(go->piece.items, at, WORD), self = 0;
		target_read_memory(pid, address + go->program.layout->self, &self, sizeof self);
		if (!address || self != address)
			break;
		array_push(&go->by_address, {address, (uint32_t)go->goroutines.count});
		array_push(&go->goroutines, {address});
	}
	if (go->goroutines.count > known)
		array_sort(&go->by_address, compare_keys);
}

static struct async_task task_of(struct go *go, const struct goroutine *goroutine)
{
	if (!goroutine->frames)
		return (struct async_task){0};
	const struct record *record = &goroutine->record;
	return (struct async_task){.address = goroutine->frames[0],
	                           .turn = record->id << 16 | record->reason << 8 | record->turn,
	                           .outer_frames = goroutine->frames + 1,
	                           .outer_frame_count = goroutine->frame_count - 1,
	                           .is_cut = goroutine->end == WALK_FRAME_LIMIT,
	                           .is_incomplete = goroutine->end != WALK_WHOLE,
	                           .reason = go_reason(&go->program, go->process->pid, (uint8_t)record->reason),
	                           .kind = "goroutine",
	                           .id = record->id};
}

// Go's code may come late, in a library. The older the process, the more rarely it is looked for.
static void search(struct go_state *state, struct process *process)
{
	uint64_t now = clock_now();
	if (now < state->next_search)
		return;
	struct go_program program;
	enum go_search result = go_program_find(&program, process);
	uint64_t interval = max_u64(saturating_sub(now, process->began) / 8, SHORTEST_SEARCH_INTERVAL);
	state->next_search = result == GO_NOT_YET ? now + min_u64(interval, LONGEST_SEARCH_INTERVAL) : UINT64_MAX;
	if (result == GO_FOUND)
		state->go = must_memdup(&(struct go){process, program}, sizeof(struct go));
}

static void list_tasks(void **slot, struct process *process, async_tasks_t *tasks)
{
	struct go_state *state = *slot = *slot ? *slot : must_new(struct go_state);
	if (process->is_executing)
		return;
	search(state, process);
	struct go *go = state->go;
	if (!go)
		return;
	go->polls++;
	find_new_goroutines(go);
	read_records(go);
	array_each (goroutine, &go->goroutines)
		array_push(tasks, task_of(go, goroutine));
}

static void release(void *slot)
{
	struct go *go = ((struct go_state *)slot)->go;
	free(slot);
	if (!go)
		return;
	array_each (goroutine, &go->goroutines)
		free(goroutine->frames);
	array_free(&go->goroutines);
	array_free(&go->by_address);
	array_free(&go->piece);
	array_free(&go->stack);
	free(go);
}

const struct runtime_reader go_reader = {.release = release, .list_tasks = list_tasks};
