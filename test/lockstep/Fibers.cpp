// Runs a launch on one thread, with a fiber for each work-item.
//
// Each goes as far ahead of the others as it may: a lane to its next collective, a warp to the next
// barrier of its work-group, and that to its end or until it waits for another. A missing barrier
// thus shows as a difference between the ascending order and the descending one.
//
// The rules are SYCL's, since Intel's GPUs get the same source: all members of a group must reach
// the same call of a collective. CUDA excuses threads that have exited, unless a shuffle reads from
// them, and pairs up different calls of one intrinsic. It hangs when the intrinsics differ.

#include "Fibers.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstring>
#include <vector>

char (*lockstep_local_memory)[];

// Saves the registers that a call must preserve, and goes on where another stack stopped (x86-64).
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace lockstep {

Index thread_index, block_index, block_size;

// As in `launch.py`.
struct Launch {
  void (*kernel)(void**);
  void** arguments;
  char** local_memories; // one for each resident work-group
  int local_bytes, groups, group_size, resident, descending;
  // If it fails: why, with a {} for each place in the code, and the address of a bad access.
  char fault[256];
  const void *places[2], *address;
};

namespace {

constexpr int kWarp = 32, kSavedRegisters = 6;
// More words than a work-item collects between two collectives.
constexpr int kPatience = 512;
// Not a multiple of a page, or the tops of all stacks would share a set of the cache.
constexpr size_t kStackBytes = STACK_BYTES + 5 * 64;
constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
constexpr const char* kDeeds[] = {
    "is at a broadcast",
    "is at a shuffle",
    "is at a shuffle by xor",
    "is at a vote",
    "is at a sub-group's barrier",
    "is at a work-group's barrier",
    "has exited"};

struct Item {
  void* stack;
  Item* next; // the lane that runs after this one, or the scheduler
  int index;
  Stop stop;
  const void* place;
  Bits value, result;
  int operand;
  const int* counter; // that it last watched,
  int seen;           // and what that held
  int polls;          // since its last collective
};

struct Warp {
  Item lanes[kWarp];
  Item *first, *sleeper;
  bool is_held; // at the work-group's barrier, or at its end
};

struct Group {
  int index;
  char* local_memory;
  std::vector<Warp> warps;
  bool is_done;
};

Launch* launch;
Item scheduler, *running;
Warp* running_warp;

void switch_to(Item* next) {
  Item* self = running;
  running = next;
  thread_index.x = next->index;
  switch_stack(&self->stack, next->stack);
}

// The i-th of so many to run.
int in_order(int i, int count) {
  return launch->descending ? count - 1 - i : i;
}

struct Failure {};

template <typename... Values>
[[noreturn]] void fail(const Item& a, const Item& b, const char* format, Values... values) {
  snprintf(launch->fault, sizeof launch->fault, format, values...);
  launch->places[0] = a.place;
  launch->places[1] = b.place;
  throw Failure{};
}

void expect_together(const Item& a, const Item& b) {
  if (a.place != b.place) {
    fail(
        a, b, "work-item %d %s{}\nbut work-item %d %s{}", a.index, kDeeds[int(a.stop)], b.index,
        kDeeds[int(b.stop)]);
  }
}

// The kernel's fiber is abandoned, with this handler on its stack.
void on_signal(int number, siginfo_t* info, void* context) {
  const greg_t instruction = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  const char* deed = number == SIGFPE   ? "divides an integer by zero"
                     : number == SIGILL ? "has a misaligned address, or an index beyond its array"
                                        : "reaches outside its memory";
  snprintf(launch->fault, sizeof launch->fault, "work-item %d %s{}", running->index, deed);
  launch->places[0] = reinterpret_cast<const char*>(instruction) + 1; // like a return address
  launch->address = info->si_addr;
  switch_to(&scheduler);
}

void work_item() {
  launch->kernel(launch->arguments);
  running->stop = Stop::kExit;
  running->place = nullptr;
  switch_to(running->next);
}

void start(Group& group, int index, char* stacks) {
  group.index = index;
  group.is_done = false;
  memset(group.local_memory, 0xff, launch->local_bytes); // NaN in either precision
  int item = 0;
  for (Warp& warp : group.warps) {
    for (Item& lane : warp.lanes) {
      // As if `work_item` had been called, and had then called `switch_stack`.
      void** top = reinterpret_cast<void**>(stacks + (item + 1) * kStackBytes);
      top[-2] = reinterpret_cast<void*>(work_item);
      lane = {.stack = top - 2 - kSavedRegisters, .next = &scheduler, .index = item++};
    }
    for (int i = 0; i + 1 < kWarp; ++i) {
      warp.lanes[in_order(i, kWarp)].next = &warp.lanes[in_order(i + 1, kWarp)];
    }
    warp.first = &warp.lanes[in_order(0, kWarp)];
    warp.sleeper = nullptr;
    warp.is_held = false;
  }
}

// Once all lanes have stopped.
void complete_collective(Warp& warp) {
  const Item& leader = warp.lanes[0];
  Bits any = 0;
  for (const Item& lane : warp.lanes) {
    expect_together(leader, lane);
    any |= lane.value;
  }
  warp.is_held = leader.stop >= Stop::kGroupBarrier;
  for (Item& lane : warp.lanes) {
    if (lane.stop >= Stop::kVote) {
      lane.result = any;
      continue;
    }
    if (lane.stop != Stop::kSelect && lane.operand != leader.operand) {
      fail(
          lane, lane, "work-items %d and %d pass %d and %d where all lanes must agree{}",
          leader.index, lane.index, leader.operand, lane.operand);
    }
    const int source = lane.operand ^ (lane.stop == Stop::kPermute ? lane.index % kWarp : 0);
    if (source < 0 || source >= kWarp) {
      fail(lane, lane, "work-item %d reads from lane %d{}", lane.index, source);
    }
    lane.result = warp.lanes[source].value;
  }
}

// Each `advance` returns whether anything could run.
bool advance(Warp& warp) {
  bool moved = false;
  running_warp = &warp;
  while (!warp.is_held && !(warp.sleeper && *warp.sleeper->counter == warp.sleeper->seen)) {
    moved = true;
    switch_to(warp.sleeper ? warp.sleeper : warp.first);
    if (launch->fault[0]) {
      throw Failure{};
    }
    if (!warp.sleeper) {
      complete_collective(warp);
    }
  }
  return moved;
}

bool advance(Group& group) {
  block_index.x = group.index;
  lockstep_local_memory = reinterpret_cast<char (*)[]>(group.local_memory);
  bool moved = false;
  while (!group.is_done) {
    bool all_held = true;
    for (int i = 0, count = group.warps.size(); i < count; ++i) {
      Warp& warp = group.warps[in_order(i, count)];
      moved |= advance(warp);
      all_held &= warp.is_held;
    }
    if (!all_held) {
      break;
    }
    const Item& leader = group.warps[0].lanes[0];
    for (Warp& warp : group.warps) {
      expect_together(leader, warp.lanes[0]);
      warp.is_held = false;
    }
    group.is_done = leader.stop == Stop::kExit;
  }
  return moved;
}

void expect_done(const Group& group) {
  block_index.x = group.index;
  for (const Warp& warp : group.warps) {
    if (const Item* item = warp.sleeper) {
      fail(*item, *item, "it waits for ever, at a counter that stays at %d{}", item->seen);
    }
  }
}

// Work-groups run `resident` at a time, which is all of them or one.
void run_groups(char* stacks) {
  std::vector<Group> groups(launch->resident);
  for (int first = 0; first < launch->groups; first += launch->resident) {
    for (int i = 0; i < launch->resident; ++i) {
      groups[i].local_memory = launch->local_memories[i];
      groups[i].warps.resize(launch->group_size / kWarp);
      start(
          groups[i], in_order(first + i, launch->groups),
          stacks + i * launch->group_size * kStackBytes);
    }
    for (bool moved = true; moved;) {
      moved = false;
      for (Group& group : groups) {
        moved |= advance(group);
      }
    }
    for (const Group& group : groups) {
      expect_done(group);
    }
  }
}

// They are kept, as touching new pages would take longer than most launches.
char* stacks_for(size_t items) {
  static void* stacks;
  static size_t bytes;
  if (items * kStackBytes > bytes) {
    munmap(stacks, bytes);
    bytes = items * kStackBytes;
    stacks = mmap(
        nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(stacks, bytes, MADV_NOHUGEPAGE);
  }
  return static_cast<char*>(stacks);
}

} // namespace

Bits meet(Stop stop, Bits value, int operand) {
  Item* self = running;
  self->stop = stop;
  self->place = __builtin_return_address(0);
  self->value = value;
  self->operand = operand;
  self->polls = 0;
  switch_to(self->next);
  return self->result;
}

static int sleep_unless_changed(const int* counter, const void* place) {
  Item* self = running;
  if (self->counter == counter && self->seen == *counter) {
    self->place = place;
    running_warp->sleeper = self;
    switch_to(&scheduler);
    running_warp->sleeper = nullptr;
  }
  self->counter = counter;
  return self->seen = *counter;
}

int watch(const int* counter) {
  return sleep_unless_changed(counter, __builtin_return_address(0));
}

void poll(const int* posts) {
  if (running->polls++ % kPatience == 0) {
    running->counter = running->polls > 1 ? running->counter : nullptr;
    sleep_unless_changed(posts, __builtin_return_address(0));
  }
}

// Returns the work-group that failed, or -1.
extern "C" int run(Launch* request) {
  launch = request;
  running = &scheduler;
  block_size.x = launch->group_size;
  struct sigaction ours = {}, theirs[NSIG];
  ours.sa_sigaction = on_signal;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER;
  for (int number : kSignals) {
    sigaction(number, &ours, &theirs[number]);
  }
  int failed = -1;
  try {
    run_groups(stacks_for(launch->resident * launch->group_size));
  } catch (Failure) {
    failed = block_index.x;
  }
  for (int number : kSignals) {
    sigaction(number, &theirs[number], nullptr);
  }
  return failed;
}

} // namespace lockstep
