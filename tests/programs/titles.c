// titles SECONDS PADDING: a server that says what it does in its command line. Of its CPU time, a quarter
// passes as "parse", the rest as "execute", and none as "idle". The padding makes room for those.
#include <string.h>

#include "work.h"

static char *title;
static size_t room;

static void set_title(const char *text)
{
	memset(title, 0, room);
	snprintf(title, room, "server: %s", text);
}

int main(int count, char **arguments)
{
	CHECK(count == 3);
	double seconds = strtod(arguments[1], NULL);
	title = arguments[0];
	room = (size_t)(arguments[2] + strlen(arguments[2]) - title);
	for (unsigned seed = 1; cpu_seconds() < seconds;) {
		double unit = 0.001 + 0.002 * rand_r(&seed) / RAND_MAX;
		set_title("parse");
		burn(unit);
		set_title("execute");
		burn(3 * unit);
		set_title("idle");
		nap(unit);
	}
}
