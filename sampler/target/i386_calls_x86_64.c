#include "sampler/target/i386_calls.h"

#include "sampler/target/target.h"

static const char *const call_names[] = {
#include "i386_call_names.inc"
};

// By their first argument, as in linux/net.h and linux/ipc.h.
static const char *const socket_calls[] = {
    NULL,          "socket",     "bind",    "connect", "listen",  "accept",   "getsockname",
    "getpeername", "socketpair", "send",    "recv",    "sendto",  "recvfrom", "shutdown",
    "setsockopt",  "getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg"};
static const char *const ipc_calls[] = {[1] = "semop", [4] = "semtimedop", [11] = "msgsnd", [12] = "msgrcv"};

static const struct {
	const char *name, *twin;
} twins[] = {
    {"_newselect", "select"},
    {"clock_nanosleep_time64", "clock_nanosleep"},
    {"fcntl64", "fcntl"},
    {"fstat64", "fstat"},
    {"fstatat64", "newfstatat"},
    {"ftruncate64", "ftruncate"},
    {"futex_time64", "futex"},
    {"lstat64", "lstat"},
    {"ppoll_time64", "ppoll"},
    {"pselect6_time64", "pselect6"},
    {"recv", "recvfrom"},
    {"recvmmsg_time64", "recvmmsg"},
    {"rt_sigtimedwait_time64", "rt_sigtimedwait"},
    {"select", ""}, // its arguments are in memory
    {"semtimedop_time64", "semtimedop"},
    {"send", "sendto"},
    {"sendfile64", "sendfile"},
    {"sigsuspend", "rt_sigsuspend"},
    {"stat64", "stat"},
    {"truncate64", "truncate"},
    {"waitpid", "wait4"},
};

// The kernel shows a thread behind `int $0x80` also if it came by the vDSO's sysenter or syscall.
bool i386_is_call(int tid, const struct system_call *call)
{
	uint8_t before[2];
	return call->number >= 0 && call->sp <= UINT32_MAX &&
	       target_read_memory(tid, call->pc - sizeof before, before, sizeof before) == sizeof before &&
	       memcmp(before, "\xcd\x80", sizeof before) == 0;
}

const char *i386_call_name(const struct system_call *call)
{
	const char *name = (size_t)call->number < COUNT_OF(call_names) ? call_names[call->number] : NULL;
	size_t inner = (uint16_t)call->arguments[0]; // ipc has a version in the upper half
	if (name && strcmp(name, "socketcall") == 0 && inner < COUNT_OF(socket_calls) && socket_calls[inner])
		return socket_calls[inner];
	if (name && strcmp(name, "ipc") == 0 && inner < COUNT_OF(ipc_calls) && ipc_calls[inner])
		return ipc_calls[inner];
	return name;
}

const char *i386_call_twin(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(twins); i++)
		if (strcmp(name, twins[i].name) == 0)
			return twins[i].twin;
	return name;
}

void i386_call_registers(const struct system_call *call, struct registers *registers)
{
	static const uint8_t numbers[] = {REGISTER_RBX, REGISTER_RCX, REGISTER_RDX,
	                                  REGISTER_RSI, REGISTER_RDI, REGISTER_FP};
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		register_set(registers, numbers[i], call->arguments[i]);
}
