// Gives the log's frames their names, inlined functions and lines.
//
// A name from a symbol table is logged first. Debug information can take seconds to load or download, so under
// `sonde record` a thread of its own reads it, and the frame is logged again.
#pragma once

#include "sampler/names/hot_code.h"
#include "writer/log.h"

#define KERNEL_MODULE "[kernel]"

struct names;

// In the program itself, there is no further thread, and nothing is downloaded.
struct names *names_create(struct log *log, bool in_process);
// Gives up on what is still being read.
void names_free(struct names *names);

// `code` is NULL for the kernel, and `offset` then an address. The source of generated code or of a script
// counts as changed if it is newer than the date `loaded_by`, unless that is 0.
void names_ask(struct names *names, uint32_t frame, uint32_t module, struct code *code, uint64_t offset,
               uint64_t loaded_by);
// For a script frame, whose name is known.
void names_give(struct names *names, uint32_t frame, uint32_t module, const struct source_place *place,
                uint64_t loaded_by);
// For the innermost frame of a sample in user code. Returns true if it is time for names_keep_code.
bool names_count_sample(struct names *names, uint32_t frame);
// Logs the machine code of the frame's function, and asks for its lines.
void names_keep_code(struct names *names, uint32_t frame, const struct code_site *site);
// Works until the deadline. Returns whether there is more that it could do at once.
bool names_work(struct names *names, uint64_t deadline);
// Does all that it can, and waits for the rest until the deadline. Returns the path of the file being read, or
// NULL if all is done.
const char *names_wait(struct names *names, uint64_t deadline);
// The log is about to forget its frames, so answers that are still to come are of no use.
void names_forget(struct names *names);
// Unpacking libc's debug file costs more than a brief program does. So such files wait until this time, and if
// the recording ends before, the second function takes only their symbols. It says whether there were any.
void names_put_off_costly_files(struct names *names, uint64_t until);
bool names_skip_costly_files(struct names *names);
