// impostor NUMBER: listens under the name of a collector's socket, and says whether an agent sent it anything.
#include "sampler/protocol/link.h"
#include "work.h"

int main(int count, char **arguments)
{
	struct sockaddr_un address;
	struct link_packet packet;
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	CHECK(count == 2);
	CHECK(bind(listener, (struct sockaddr *)&address,
	           link_address(strtoull(arguments[1], NULL, 16), false, &address)) == 0);
	CHECK(listen(listener, 1) == 0 && puts("ready") > 0 && fflush(stdout) == 0);
	puts(recv(accept(listener, NULL, NULL), &packet, sizeof packet, 0) > 0 ? "told" : "shunned");
}
