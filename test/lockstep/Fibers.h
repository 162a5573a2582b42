// What a kernel and the scheduler share. It includes nothing, since NVRTC has no headers either.
#pragma once

namespace lockstep {

using Bits = unsigned long long;

// Where a work-item stops. The shuffles come first.
enum class Stop { kBroadcast, kSelect, kPermute, kVote, kSubGroupBarrier, kGroupBarrier, kExit };

// Stops the calling work-item until the others have come, and returns what the collective gives it.
// The return address tells one collective from another.
Bits meet(Stop stop, Bits value = 0, int operand = 0);

// Reads a counter. A work-item that has already seen its value sleeps until that changes.
int watch(const int* counter);

// For a work-item that reads many words in a loop. Once it has read for long while the count of
// `posts` stood still, it sleeps until that changes.
void poll(const int* posts);

struct Index {
  unsigned x;
};

// Of the work-item that is running.
extern Index thread_index, block_index, block_size;

} // namespace lockstep

extern char (*lockstep_local_memory)[];
