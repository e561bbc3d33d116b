// A class file names its source only by package and file, as in com/shop/Cart.java. These look for that under
// the usual source roots below the current folder, such as src/main/java.
#pragma once

#include "unwind/code.h"

// A zeroed one is ready.
struct source_roots {
	bool are_listed;
	ARRAY(char *) folders;
	struct map paths; // by the file as the class has it; "" if that stays as it is
};

// Rewrites the files in the code's source map that lie under exactly one root.
void source_roots_apply(struct source_roots *roots, struct code *code);
void source_roots_free(struct source_roots *roots);
