// What a fault asks of whoever has started the processes of a run.
#pragma once

#include "simverbs/core/handles.h"
#include "simverbs/time.h"

namespace simverbs::server {

struct HostEvent {
  enum class Kind {
    kKill,     // End the host's processes, with SIGKILL.
    kRestart,  // Start its command again.
    kBoot,     // Call Server::Revive, and then do the same.
  };

  Kind kind{};
  sim::NodeIndex host = 0;
  // For kKill: the time after which one of the other two follows, or zero if it is for good.
  Duration outage{};
};

}  // namespace simverbs::server
