// sonde finds its libraries relative to itself.
#pragma once

// Where a file of the lib folder should be. The caller frees it.
char *installed_library(const char *file);
