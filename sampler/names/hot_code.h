// Keeps the machine code of the functions that samples land in, so that it can be shown when it is gone.
//
// Each function of a file, and each compilation by a JIT, is one piece. The more a log has of them, the more
// samples the next one needs, so a flat profile stays small and a hot function still gets in.
#pragma once

#include "unwind/space.h"
#include "writer/log.h"

struct code_piece {
	uint64_t start, size; // the size is 0 if no symbol gives it
	uint32_t samples;
	bool is_done;
};

// Zero all but `log`.
struct hot_code {
	struct log *log;
	ARRAY(struct code_piece) pieces;
	uint32_t forgotten;       // how many ids came before the first piece's
	struct map index;         // by the code's serial and the start
	struct map early_samples; // by frame, while its piece is not known
	uint64_t logged_size;
};

struct branch_target {
	uint64_t address;
	char *name;
};

struct kept_code {
	uint32_t id; // 0 if the code could not be read
	uint64_t start, size;
	ARRAY(struct branch_target) unnamed; // the file's own symbols do not have these
};

// Only generated code needs more than `code`.
struct code_site {
	struct code *code;
	const struct space *space;
	uint64_t address; // of its start
	bool is_i386;
	uint64_t loaded_by; // see names_ask
};

// These two return true if it is time for hot_code_keep.
bool hot_code_add_frame(struct hot_code *hot, uint32_t frame, const struct code *code, uint64_t start,
                        uint64_t size);
bool hot_code_count_sample(struct hot_code *hot, uint32_t frame);
// Logs the bytes of the frame's piece, and the names of what it branches to.
struct kept_code hot_code_keep(struct hot_code *hot, uint32_t frame, const struct code_site *site);
void kept_code_free(struct kept_code *kept);
void hot_code_forget(struct hot_code *hot);
