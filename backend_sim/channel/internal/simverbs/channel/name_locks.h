// How deterministic runs side by side keep from using the same file names at once.
//
// They have the same process ids and random numbers, and so choose the same names. A run therefore
// locks each name that it creates until it ends, and another run that uses the name waits. The
// locks are byte ranges of one file that all of a user's runs share, so they work across network
// namespaces, and the kernel releases them when a run is killed.
//
//   bytes                               locked                 contents
//   4 * N to 4 * N + 3                  by run number N        what that run waits for
//   a range of kMaxRuns for each name   see LockOnName below   none
#pragma once

#include <fcntl.h>

#include <cstdint>

namespace simverbs::channel {

inline constexpr uint32_t kMaxRuns = 1023;

// A hash of a folder's identity and of a name in that folder.
enum class NameKey : uint64_t {};

// `type` is F_RDLCK while a call uses the name, and F_WRLCK to claim it. The lock is as long as the
// number of its run plus 1, which tells a run that has to wait whom it waits for.
inline struct flock LockOnName(NameKey key, short type, uint32_t run) {
  constexpr uint64_t kRanges = uint64_t{1} << 52;
  constexpr uint64_t kRangesForRuns = sizeof(uint32_t);
  const uint64_t range = kRangesForRuns + static_cast<uint64_t>(key) % kRanges;
  return {type, SEEK_SET, static_cast<off_t>(range * (kMaxRuns + 1)), off_t{run} + 1, 0};
}

// For asking whether another run has claimed any name.
inline struct flock LockOnAllNames() {
  return {F_RDLCK, SEEK_SET, LockOnName(NameKey{}, F_RDLCK, 0).l_start, 0, 0};
}

}  // namespace simverbs::channel
