// Replays the heap records of a .sonde log, for the profile's summary of the heap and for its rows.
#pragma once

#include "report/model/builder.h"
#include "writer/sonde/decoder.h"

struct heap_importer *heap_importer_create(struct builder *builder);
// For RECORD_HEAP_SITE and RECORD_HEAP.
void heap_importer_take(struct heap_importer *importer, struct sonde_record *record);
// Frees it.
void heap_importer_finish(struct heap_importer *importer);
