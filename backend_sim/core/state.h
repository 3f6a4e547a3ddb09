// All that is inside a Core. Each host refers back to it, so a function that is given any object
// can reach the clock, the fabric and the hooks.
#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <vector>

#include "clock/clock.h"
#include "cm/cm_id.h"
#include "fabric/fabric.h"
#include "hca/handle_table.h"
#include "hca/objects.h"
#include "hca/qp.h"
#include "recorder.h"
#include "simverbs/core/core.h"

namespace simverbs::sim {

struct State {
  State(uint64_t seed, EventSink& sink) : seed(seed), sink(sink) {}

  uint64_t seed;
  EventSink& sink;
  Injector* injector = nullptr;
  Caller caller;
  uint64_t queue_bytes_left = UINT64_MAX;
  bool skips_retry_waits = false;

  Clock clock;
  Recorder recorder{clock};
  Fabric fabric{*this};
  std::vector<std::unique_ptr<Host>> hosts;

  HandleTable<Process> processes;
  HandleTable<Context> contexts;
  HandleTable<Pd> pds;
  HandleTable<Mkey> mkeys;
  HandleTable<Cq> cqs;
  HandleTable<Srq> srqs;
  HandleTable<Qp> qps;
  HandleTable<Ah> ahs;
  HandleTable<Xrcd> xrcds;
  HandleTable<CmId> cm_ids;
  KnownRequests cm_requests;
};

inline Time NowAt(const Host& host) { return host.core.clock.now(); }

// The errno that a call fails with before it starts: an injected one, or ENODEV.
inline int Enter(const Host& host, Call call) {
  const State& core = host.core;
  if (core.injector != nullptr && !core.caller.housekeeping) {
    if (const int error = core.injector->OnCall(host.index, call)) return error;
  }
  return host.removed ? ENODEV : 0;
}

}  // namespace simverbs::sim
