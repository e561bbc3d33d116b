// When an async method of .NET's or Mono's returns, whatever awaited it goes on at once, on top of its frames.
// Those would then get all the time of the code that follows, and of its waits, though the method is over.
#pragma once

#include "report/model/profile.h"

// If `function` is what runs a task's continuations, and `caller` is the end of an async method, gives how many
// frames back that method's own is, from 1. Otherwise 0.
size_t frames_of_ended_method(const struct profile *profile, uint32_t caller, uint32_t function);
