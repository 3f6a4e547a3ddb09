// Watching a simulated world. An observer changes nothing, is called on the world's thread, and
// must not call back into it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "simverbs/time.h"

namespace simverbs::sim {

// One thing that happened. The wording of `label` and `text` may change between releases.
struct Event {
  enum class Kind {
    kPost,
    kCompletion,
    kUnsignalledSuccess,
    kFailedCompletion,
    kPacketSent,
    kPacketLost,  // On its sender's host, and after its kPacketSent unless it never left.
    kPacketArrived,
    kQpState,
    kAsyncEvent,
    kCmEvent,
    kFault,
    kMisuse,
    kPacketMarked,  // On its sender's host.
    kPauseFrame,
    kPfcDeadlock,
  };

  static constexpr uint32_t kNoHost = UINT32_MAX;  // For what a switch does, or what befalls one.

  Kind kind = Kind::kPost;
  Time time{};
  uint32_t host = 0;    // Hosts count from 0, in the order in which they were added.
  std::string label{};  // "WRITE_ONLY psn 5".
  std::string text{};   // As in the trace.

  // For a packet: a number that no other has, and the host that it is for, if there is one.
  uint64_t packet = 0;
  std::optional<uint32_t> destination{};
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnEvent(const Event& event) = 0;
};

}  // namespace simverbs::sim
