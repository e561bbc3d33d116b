// Keeps the descriptors that are meant for the program apart from sonde's own.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/containers/map.h"
#include "base/text.h"
#include "cli/record/recording.h"

static struct map inherited;

// Those above stderr that exec would leave open.
static struct map list_descriptors(void)
{
	struct map found = {0};
	DIR *folder = opendir("/proc/self/fd");
	uint64_t number;
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (text_to_number(entry->d_name, &number) && number > STDERR_FILENO &&
		    fcntl((int)number, F_GETFD) == 0)
			map_put(&found, number, 0, 1);
	if (folder)
		closedir(folder);
	return found;
}

// Otherwise one of sonde's own files would take the number, and its messages with it. The program finds it
// closed.
static void fill_closed_standard_descriptors(void)
{
	int descriptor;
	while ((descriptor = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && descriptor <= STDERR_FILENO)
		;
	if (descriptor >= 0)
		close(descriptor);
}

void inherited_descriptors_note(void)
{
	fill_closed_standard_descriptors();
	inherited = list_descriptors();
}

// libdw opens debug files without O_CLOEXEC.
void inherited_descriptors_close_others(void)
{
	struct map present = list_descriptors();
	map_each (entry, &present)
		if (!map_get(&inherited, entry->key, 0))
			close((int)entry->key);
	map_free(&present);
}

void inherited_descriptors_release(void)
{
	map_each (entry, &inherited)
		close((int)entry->key);
	map_free(&inherited);
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (nothing < 0)
		return;
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	close(nothing);
}
