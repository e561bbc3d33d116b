#include "cli/push/parts.h"

#include "report/export/exports.h"
#include "writer/output/output.h"

enum {
	MOST_SAMPLES = 16000,
	MOST_FRAMES = 1000,
	// Uncompressed. The server's rate limit never admits more than its burst of 2 MiB, which all senders share.
	LARGEST_BODY = 1 << 20,
};

// Each part has a time of its own, since the server takes equal ones for copies.
static bool send_profile(const struct profile *profile, part_sender *send, void *context)
{
	struct profile part = *profile;
	size_t most = MOST_SAMPLES;
	for (size_t first = 0; first < profile->rows.count;) {
		part.rows.items = profile->rows.items + first;
		part.rows.count = min_u64(profile->rows.count - first, most);
		bytes_t plain = pprof_encode_for_server(&part),
		        body = plain.count <= LARGEST_BODY || part.rows.count == 1 ? gzip_bytes(&plain) : (bytes_t){0};
		enum delivery delivery =
		    body.count ? send(context, &body, part.start_date, part.start_date + part.duration) : TOO_LARGE;
		array_free(&plain);
		array_free(&body);
		if (delivery == DELIVERED) {
			first += part.rows.count;
			part.start_date += MILLISECOND;
		} else if (delivery == TOO_LARGE && part.rows.count > 1) {
			most = part.rows.count / 2;
		} else {
			return false;
		}
	}
	return true;
}

// A label for each thread would give the server a series for each.
static void merge_threads(struct profile *profile, bool keeps_waits)
{
	struct map firsts = {0}, index = {0};
	__typeof__(profile->rows) rows = profile->rows;
	profile->rows = (__typeof__(rows)){0};
	array_free(&profile->stack_weights);
	array_each (row, &rows) {
		const struct profile_process *process =
		    &profile->processes.items[profile->threads.items[row->thread].process];
		struct text_key key = map_key_of_text(process->name, (uintptr_t)process->command);
		if (!map_get(&firsts, key.key, key.subkey))
			map_put(&firsts, key.key, key.subkey, row->thread);
		row->thread = (uint32_t)map_get(&firsts, key.key, key.subkey);
		if (keeps_waits || row->state == STATE_RUNNING)
			rows_add(profile, &index, row);
	}
	array_free(&rows);
	map_free(&firsts);
	map_free(&index);
}

// The server files a profile as one kind of time, so a wall-clock log goes as two.
bool send_in_parts(const char *log, bool sends_commands, part_sender *send, void *context)
{
	struct error error;
	// One frame is left for the mark of a stack that was cut.
	struct profile *profile = profile_read(log, &(struct reading){.most_frames = MOST_FRAMES - 1}, &error);
	if (!profile)
		return false;
	array_each (process, &profile->processes)
		process->command = sends_commands ? process->command : NULL;
	merge_threads(profile, true);
	bool is_sent = send_profile(profile, send, context);
	if (is_sent && profile->mode == MODE_WALL) {
		profile->mode = MODE_CPU;
		merge_threads(profile, false);
		is_sent = send_profile(profile, send, context);
	}
	profile_free(profile);
	return is_sent;
}
