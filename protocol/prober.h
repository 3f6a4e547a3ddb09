// Lets a server that hears nothing tell a busy client from a dead host: every quarter of the
// timeout it posts an empty WRITE, which needs no key, and which the peer's adapter must answer.
#pragma once

#include "link.h"

namespace simverbs::protocol {

class Prober {
 public:
  // Returns when to call again.
  Time Advance(Link& link, Duration timeout, Time now) {
    if (in_flight_) return kNever;
    if (due_ == kNever) due_ = now + timeout / 4;
    if (now < due_) return due_;
    SendRequest probe{.opcode = Opcode::kWrite};
    link.Post({&probe, 1}, 0);
    in_flight_ = true;
    return due_ = kNever;
  }

  // Whether the completion was a probe's.
  bool OnCompleted(const Tag& tag) {
    if (tag.opcode != Opcode::kWrite || tag.length != 0) return false;
    in_flight_ = false;
    return true;
  }

 private:
  Time due_ = kNever;
  bool in_flight_ = false;
};

}  // namespace simverbs::protocol
