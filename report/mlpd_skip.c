#include "report/mlpd_skip.h"

#include "writer/mlpd_format.h"

// A layout has a letter for each field: b a byte, n a LEB128 number, s a string, m a method, and t a backtrace.
// Fields after '*' are repeated as often as the number before it says.
static void skip(struct cursor *cursor, const char *layout, uint64_t *method)
{
	uint64_t number = 0;
	for (; *layout && *layout != '*'; layout++) {
		if (*layout == 'b')
			cursor_byte(cursor);
		else if (*layout == 'n')
			number = cursor_uleb(cursor);
		else if (*layout == 's')
			cursor_string(cursor);
		for (uint64_t left = *layout == 't' ? cursor_uleb(cursor) : *layout == 'm'; left && !cursor->overrun;
		     left--)
			*method += cursor_sleb(cursor);
	}
	for (; *layout && number && !cursor->overrun; number--)
		for (const char *field = layout + 1; *field; field++)
			*field == 'b' ? cursor_byte(cursor) : cursor_uleb(cursor);
}

static const char *layout_of(unsigned code, unsigned version)
{
	enum { MONITOR_FAMILY = 5, WITH_STACK = 0x80 };
	if (version == 13 && (code & 15) == MONITOR_FAMILY)
		return code & WITH_STACK ? "nt" : "n";
	switch (code) {
	case MLPD_ALLOCATION: return "nnn";
	case MLPD_ALLOCATION_WITH_STACK: return "nnnt";
	case MLPD_GC_PHASE: return "bb";
	case MLPD_OBJECT_MOVES: return "n*n";
	case MLPD_HANDLE_CREATED: return "nnn";
	case MLPD_HANDLE_CREATED_WITH_STACK: return "nnnt";
	case MLPD_HANDLE_DESTROYED: return "nn";
	case MLPD_HANDLE_DESTROYED_WITH_STACK: return "nnt";
	case MLPD_FINALIZERS_BEGIN:
	case MLPD_FINALIZERS_END:
	case MLPD_HEAPSHOT_BEGIN:
	case MLPD_HEAPSHOT_END: return "";
	case MLPD_HEAP_RESIZE:
	case MLPD_FINALIZER_BEGIN:
	case MLPD_FINALIZER_END:
	case MLPD_THROW:
	case MLPD_ROOT_RANGE_REMOVED: return "n";
	case MLPD_METHOD_ENTER:
	case MLPD_METHOD_LEAVE:
	case MLPD_METHOD_THROWN_OUT: return "m";
	case MLPD_THROW_WITH_STACK: return "nt";
	case MLPD_CLAUSE: return version == 13 ? "bnm" : "bnmn";
	case MLPD_MONITOR: return "bn";
	case MLPD_MONITOR_WITH_STACK: return "bnt";
	case MLPD_HEAP_OBJECT: return version <= 15 ? "nnnn*nn" : "nnnbn*nn";
	case MLPD_ROOTS: return "n*nn";
	case MLPD_ROOT_RANGE_ADDED: return "nnbns";
	case MLPD_SYNC_POINT: return "b";
	case MLPD_AOT_ID: return "s";
	// Coverage, in old logs.
	case 0x09: return "sssnnn";
	case 0x19: return "sssssnnn";
	case 0x29: return "nnnnn";
	case 0x39: return "ssnnn";
	default: return NULL;
	}
}

void mlpd_skip_event(struct cursor *cursor, unsigned code, unsigned version, uint64_t *method)
{
	enum { NAMED_TRAMPOLINE = 5 };
	const char *layout = layout_of(code, version);
	if (code == MLPD_CODE_BUFFER) {
		skip(cursor, cursor_byte(cursor) == NAMED_TRAMPOLINE + (version == 13) ? "nns" : "nn", method);
	} else if (code == MLPD_ROOTS && version <= 14) {
		uint64_t count = cursor_uleb(cursor);
		for (cursor_uleb(cursor); count && !cursor->overrun; count--)
			skip(cursor, version == 13 ? "nbn" : "nnn", method);
	} else if (layout) {
		skip(cursor, layout, method);
	} else {
		cursor_fail(cursor);
	}
}

void mlpd_skip_metadata(struct cursor *cursor, unsigned code, unsigned kind, unsigned version)
{
	const char *const layouts[] = {
	    [MLPD_CLASS] = "ns",
	    [MLPD_IMAGE] = code == MLPD_METADATA_LOAD && version >= 16 ? "ss" : "s",
	    [MLPD_ASSEMBLY] = version == 13 ? "s" : "ns",
	    [MLPD_DOMAIN] = code == MLPD_METADATA_NAME ? "s" : "",
	    [MLPD_THREAD] = code == MLPD_METADATA_NAME ? "s" : "",
	    [MLPD_CONTEXT] = "n",
	    [MLPD_VTABLE] = "nn",
	};
	uint64_t no_method = 0;
	if (kind < COUNT_OF(layouts) && layouts[kind])
		skip(cursor, layouts[kind], &no_method);
	else
		cursor_fail(cursor);
}
