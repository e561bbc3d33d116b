#include "sampler/runtimes/dotnet/diagnostics.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/system/clock.h"

enum { PROCESS_COMMANDS = 0x04, SERVER_ANSWERS = 0xff, SUCCESS = 0, ONLY_PERF_MAP = 3 };

struct message {
	char magic[14];
	uint16_t size;
	uint8_t set, command;
	uint16_t reserved;
	uint32_t argument;
};

// The path may be too long for a socket's address. Its owner could aim a link at any other socket.
static int connect_to(const char *path, int pid)
{
	struct sockaddr_un address = {AF_UNIX};
	struct ucred peer = {0};
	struct stat status;
	int file = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0)
		return -1;
	int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
	if (connection >= 0 && fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) &&
	    connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
		getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
	close(file);
	if (peer.pid == pid)
		return connection;
	if (connection >= 0)
		close(connection);
	return -1;
}

int diagnostics_send(const char *path, int pid, enum diagnostics_command command)
{
	uint16_t size = command == ENABLE_PERF_MAP ? sizeof(struct message) : offsetof(struct message, argument);
	struct message message = {"DOTNET_IPC_V1", size, PROCESS_COMMANDS, (uint8_t)command, 0, ONLY_PERF_MAP};
	int connection = connect_to(path, pid);
	if (connection < 0 || send(connection, &message, size, MSG_NOSIGNAL) == size)
		return connection;
	close(connection);
	return -1;
}

enum diagnostics_answer diagnostics_wait(int *connection, uint64_t longest)
{
	struct message answer = {0};
	struct pollfd ready = {*connection, POLLIN};
	for (uint64_t end = clock_now() + longest;
	     poll(&ready, 1, (int)(saturating_sub(end, clock_now()) / MILLISECOND)) < 0 && errno == EINTR;)
		;
	if (!ready.revents)
		return ANSWER_NONE_YET;
	bool is_yes = recv(*connection, &answer, sizeof answer, 0) >= (ssize_t)offsetof(struct message, argument) &&
	              answer.set == SERVER_ANSWERS && answer.command == SUCCESS;
	close(*connection);
	*connection = -1;
	return is_yes ? ANSWER_YES : ANSWER_NO;
}
