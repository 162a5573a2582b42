// Values that the work-groups of one matrix post for each other. The host's side is `sharing.py`.
//
// In a COOPERATIVE launch each 64-bit word carries 32 bits of a value, stamped with its round. A
// word so proves its own freshness, and the reader waits for just that: one trip through the cache,
// where a barrier takes three. The memory starts as zeros. Otherwise values lie there plainly, and
// a barrier or the end of a launch must come between posting and collecting.
//
// Rounds count from 0, and use two sets of places in turn. So nobody may post for round k + 2
// before it has heard, at first or second hand, from each reader of round k that it has gone on.
#pragma once

#include "WorkGroup.h"

template <typename T>
class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(Arena& arena, int places) : places_(places) {
    words_ = arena.take<Word>(int64_t(2) * kWords * places);
  }

  INLINE void post(int round, int place, T value) const {
    Word* target = set(round) + place;
#if COOPERATIVE
    const Parts parts{.value = value};
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      store_visibly(target + i * places_, Word(round + 1) << 32 | parts.bits[i]);
    }
#else
    *target = value;
#endif
  }

  // Calls `use(place, value)` for the places from `first` to before `end`, in strides.
  template <int kWanted, typename Use>
  INLINE void collect(int round, int first, int end, int stride, Use use) const {
    const Word* source = set(round);
#if COOPERATIVE
    constexpr int kCount = kWanted * kWords <= kWordsInFlight ? kWanted : kWordsInFlight / kWords;
#pragma unroll 1
    for (int base = first; base < end; base += kCount * stride) {
      Parts parts[kCount];
      for (bool fresh = false; !fresh;) {
        Word words[kCount][kWords];
#pragma unroll
        for (int j = 0; j < kCount; ++j) {
#pragma unroll
          for (int i = 0; i < kWords; ++i) {
            const int place = base + j * stride;
            words[j][i] = Word(round + 1) << 32;
            if (j == 0 || place < end) {
              words[j][i] = load_afresh(source + (place + i * places_));
            }
          }
        }
        fresh = true;
#pragma unroll
        for (int j = 0; j < kCount; ++j) {
#pragma unroll
          for (int i = 0; i < kWords; ++i) {
            parts[j].bits[i] = unsigned(words[j][i]);
            fresh &= int(words[j][i] >> 32) == round + 1;
          }
        }
      }
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        if (j == 0 || base + j * stride < end) {
          use(base + j * stride, parts[j].value);
        }
      }
    }
#else
    prefetching<kWanted>(first, end, stride, [&](int i) INLINED { return source[i]; }, use);
#endif
  }

 private:
#if COOPERATIVE
  // A value's words lie in as many arrays, so that neighbouring lanes read neighbouring words.
  using Word = unsigned long long;
  static constexpr int kWords = sizeof(T) / 4, kWordsInFlight = 16;
  union Parts {
    unsigned bits[kWords];
    T value;
  };
#else
  using Word = T;
  static constexpr int kWords = 1;
#endif

  Word* set(int round) const {
    return words_ + (round & 1) * kWords * places_;
  }

  Word* words_;
  int places_;
};
