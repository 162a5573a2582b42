// Where the work-groups that share a matrix wait for each other. The host's side is `sharing.py`.
#pragma once

#include "WorkGroup.h"

// The counter has a cache line to itself.
inline constexpr int kMeetingBytes = 128;

// Unless the launch is COOPERATIVE, a work-group is alone with its matrix, or the launch ends next.
class Meetings {
 public:
  Meetings(Arena& workspace, int groups)
      : arrivals_(workspace.take<int>(kMeetingBytes / sizeof(int))), groups_(groups) {}

  INLINE void attend() {
#if COOPERATIVE
    await_groups(arrivals_, ++held_ * groups_);
#else
    barrier();
#endif
  }

 private:
  int* arrivals_;
  int groups_, held_ = 0;
};
