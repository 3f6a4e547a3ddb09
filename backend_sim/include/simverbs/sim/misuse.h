// What the simulator says of a mistake that hardware only punishes. A plain value.
#pragma once

#include <iosfwd>
#include <string>

#include "simverbs/time.h"

namespace simverbs::sim {

enum class MisuseKind {
  kBadCall,      // Wrong arguments, or the wrong state for the call.
  kLocalKey,     // A request names local memory that no live key covers.
  kRemoteKey,    // A peer's request does.
  kBufferReuse,  // A payload changed between its post and its last transmission.
  kOverrun,      // A queue or a receive buffer was too small.
  kInUse,        // An object was destroyed before those that depend on it.
  kLeak,
  kWrongPeer,  // The two ends disagree on a QP number, a PSN, an address or a read depth.
  kNoReceive,  // A sender had to wait for a receive to be posted.
};

struct Misuse {
  MisuseKind kind = MisuseKind::kBadCall;
  Time time{};
  std::string host{};
  std::string text{};  // "READ into 0x1000+4096 runs 1 byte past region 3"
  uint64_t count = 1;  // Repeats are folded into the first.
};

// For GoogleTest.
void PrintTo(const Misuse& misuse, std::ostream* out);

}  // namespace simverbs::sim
