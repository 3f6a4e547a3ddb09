// A host: one device with one port.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "fabric/arbiter.h"
#include "simverbs/core/random.h"
#include "simverbs/core/views.h"

namespace simverbs::sim {

struct CmId;
struct State;

struct Host : HostView {
  Host(State& core, HostIndex index, HostConfig config);

  State& core;
  Arbiter arbiter;
  std::vector<GidEntry> source_gids;  // What routes start from. Only on iWARP is `gids` different.

  std::array<uint32_t, kObjectKinds> live{};
  uint64_t locked_bytes = 0;
  uint64_t next_iova = 0x1000;
  uint32_t qkey_violations = 0;
  Time link_restored_at{};

  // The connection manager's.
  std::multimap<uint32_t, CmId*> ports;  // By port space and port.
  uint16_t next_port = 0;
  bool reject_next = false;
  Random psn_random;
  Random cm_random;
};

bool HasAddress(const HostView& host, const Gid& address);

}  // namespace simverbs::sim
