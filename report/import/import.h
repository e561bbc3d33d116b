// Fills a profile's builder with what the decoder of each dialect finds.
#pragma once

#include "report/model/builder.h"
#include "writer/input.h"

// Both start at the magic number. They fail only if nothing can be read, and otherwise mark the profile's
// losses.
bool import_sonde(struct input *input, struct builder *builder, struct error *error);
bool import_mlpd(struct input *input, struct builder *builder, struct error *error);

// For a .sonde log that is still being written, after its file header. Each call takes the chunks that are
// whole, and counts the open waits up to the latest.
struct sonde_importer *sonde_importer_create(struct builder *builder);
void sonde_importer_read(struct sonde_importer *importer, struct input *input);
void sonde_importer_free(struct sonde_importer *importer);
