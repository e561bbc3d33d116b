// What sonde knows of one HotSpot, which it only ever reads from outside. An address that cannot be read, and a
// field that this version lacks, give 0.
#pragma once

#include "base/containers/cursor.h"
#include "sampler/pipeline/state.h"
#include "sampler/runtimes/jvm/vm/layout.h"
#include "unwind/jit/source_map.h"

enum { MOST_CODE_HEAPS = 8, LONGEST_JAVA_NAME = 512, LARGEST_RECORD = 4096 };

struct java_name {
	char text[LONGEST_JAVA_NAME];
};

struct code_heap {
	uint64_t start, end, segment_map;
	unsigned segment_bits;
};

struct jvm {
	struct process *process;
	struct jvm_layout layout;
	uint64_t code_start, code_size; // of libjvm
	unsigned version;               // as in 25, or 8

	// objects.c
	bool has_narrow_references, has_narrow_classes, has_compact_headers, has_colored_references,
	    moves_concurrently;
	bool has_monitor_table;
	uint64_t heap, reference_base, class_base, zgc_bad_bits;
	unsigned reference_shift, class_shift;
	struct map field_offsets;

	// identities.c
	struct map numbers_by_object, objects_by_number, numbers_by_monitor, last_numbers;
	uint32_t collections_before_wait; // those that were over before the objects of this wait were read

	// java_threads.c
	struct map likely_threads, failed_searches;

	// safepoints.c. Each is an address, or 0 without a symbol table.
	uint64_t vm_thread, current_operation, next_operation, safepoint_state;
	uint32_t vm_thread_id;
	struct map roles; // by place

	// code_cache.c and frames.c
	struct code_heap code_heaps[MOST_CODE_HEAPS];
	size_t code_heap_count;
	struct map blobs; // by the serial of their code
	size_t blobs_when_swept;
	struct map method_checks; // by address
	uint64_t walk_began;

	// unloading.c
	uint64_t unloaded_classes; // the address of that count, or 0
	uint64_t unloading_count, unloading_seen_at, unloading_checked_at;
};

// memory.c
uint64_t jvm_field(const struct jvm *jvm, uint64_t base, uint64_t offset, size_t size);
uint64_t jvm_static(const struct jvm *jvm, uint64_t address, size_t size);
// Empty unless all of it could be read. The caller frees it.
bytes_t jvm_bytes(const struct jvm *jvm, uint64_t address, uint64_t size);

// A copy of one of HotSpot's records, to take several fields from with one system call.
struct jvm_record {
	uint64_t address;
	size_t size;
	uint8_t bytes[LARGEST_RECORD];
};

bool jvm_read_record(const struct jvm *jvm, struct jvm_record *record, uint64_t address, uint64_t size);
uint64_t jvm_record_field(const struct jvm_record *record, uint64_t offset, size_t size);
uint64_t jvm_field_in(struct cursor bytes, uint64_t offset, size_t size);
// A number of HotSpot's compressed streams.
uint32_t jvm_packed_number(const struct jvm *jvm, struct cursor *stream);

// classes.c
// As the JVMTI hook spells it, or "".
struct java_name jvm_class_name(const struct jvm *jvm, uint64_t class);
// The text of an entry in a constant pool, or "".
struct java_name jvm_pool_text(const struct jvm *jvm, uint64_t pool, uint64_t index);
// Of a field that the class `owner` declares. 0 unless `class` is that one, or inherits from it.
uint64_t jvm_field_offset(struct jvm *jvm, uint64_t class, const char *owner, const char *name);

// methods.c
// NULL unless there is a method at that address. The caller frees it.
char *jvm_method_name(const struct jvm *jvm, uint64_t method);
// `methods` keeps what the result points to. Its function is NULL if the method cannot be read.
struct source_place jvm_method_place(const struct jvm *jvm, struct map *methods, uint64_t address,
                                     uint32_t bytecode_index);
void jvm_methods_free(struct map *methods);

// objects.c
void jvm_objects_start(struct jvm *jvm);
// Whether the world is stopped for a collection. Objects may then be half moved.
bool jvm_is_collecting(const struct jvm *jvm);
uint32_t jvm_collections(const struct jvm *jvm);
// What a reference outside the heap points to. One that ZGC has yet to bring up to date gives 0, unless
// `may_be_stale`.
uint64_t jvm_root(const struct jvm *jvm, uint64_t reference, bool may_be_stale);
// 0 while the collector is moving the object.
uint64_t jvm_class_of(const struct jvm *jvm, uint64_t object);
uint64_t jvm_number_in(struct jvm *jvm, uint64_t object, const char *owner, const char *name, size_t size);
uint64_t jvm_object_in(struct jvm *jvm, uint64_t object, const char *owner, const char *name);
// As UTF-8, or "".
struct java_name jvm_text_of_string(struct jvm *jvm, uint64_t string);

// java_threads.c. Each record is a JavaThread.
typedef bool jvm_thread_test(const struct jvm *jvm, const struct jvm_record *thread, uint64_t value);
// `is_in_java` says that it has Java frames, so that it is sure to have one.
bool jvm_find_thread(struct jvm *jvm, struct thread *thread, bool is_in_java, struct jvm_record *found);
// The thread that passes the test. It is looked for first where it was last found for that key.
struct thread *jvm_search_threads(struct jvm *jvm, uint64_t key, jvm_thread_test *test, uint64_t value);
// Of any of HotSpot's threads. NULL if the recording lacks it.
struct thread *jvm_thread_at(const struct jvm *jvm, uint64_t address);
// Its java.lang.Thread.
uint64_t jvm_thread_object(const struct jvm *jvm, uint64_t address);
struct thread *jvm_thread_of_object(struct jvm *jvm, uint64_t object);
bool jvm_name_thread(struct jvm *jvm, struct thread *thread);

// What java.lang.Thread keeps in threadStatus: a sum of JVMTI's bits of state.
enum { STATUS_SLEEPING = 0x40, STATUS_PARKED = 0x200, STATUS_AT_MONITOR = 0x400 };
// 0 if it cannot be read.
uint64_t jvm_thread_status(struct jvm *jvm, uint64_t address);

// unloading.c
void jvm_unloading_start(struct jvm *jvm);
// When the latest unloading was noticed, or else when the JVM was found.
uint64_t jvm_last_unloading(struct jvm *jvm, uint64_t now);
