// The simulator's only source of chance. Each purpose and entity has its own stream, so that one
// more draw in one place leaves every other choice as it was.
#pragma once

#include <cstdint>

namespace simverbs::sim {

enum class Stream : uint64_t {
  kDoorbell,
  kPsn,
  kCmDelay,
  kPollOrder,
  kFaults,
  kSearch,
  kSlowArm,
  kSchedule,
  kProgram,
  kWriteOrder,
  kMarks
};

// Scrambles 64 bits, one to one (the SplitMix64 finaliser).
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

class Random {
 public:
  Random() = default;
  Random(uint64_t seed, Stream stream, uint64_t entity)
      : state_(Mix(Mix(Mix(seed + 1) + static_cast<uint64_t>(stream)) + entity)) {}

  uint64_t Next() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  // Seven bits, poorer and cheaper than Next's: one step of a linear congruential generator.
  uint64_t Jitter() { return (state_ = state_ * 6364136223846793005 + 1) >> 57; }
  uint64_t Below(uint64_t bound) { return Next() % bound; }

 private:
  uint64_t state_ = 0;
};

}  // namespace simverbs::sim
