// Distributions compress their debug files. libdw unpacks every section with zlib as it opens one, which for
// glibc's takes longer than all else in a snapshot. libdeflate is over twice as fast, and sonde needs no
// locations of variables.
#pragma once

// Takes over a descriptor of a debug file, and gives that of a copy in memory whose sections are unpacked. If
// there is nothing to gain or anything fails, it gives the same descriptor back.
int unpacked_copy(int descriptor);
