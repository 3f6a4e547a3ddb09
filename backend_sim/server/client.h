// What the server keeps for one connection: a process, or a simverbs-run that has joined.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "remote_memory.h"
#include "simverbs/wire/calls.h"

namespace simverbs::server {

template <typename Call>
using AnswerTo = wire::Answer<typename Call::Reply>;

struct Client {
  enum class Kind { kNew, kProcess, kCommand };

  bool Sees(sim::HostIndex index) const { return host == sim::kNoHost || host == index; }
  // Whether it may use what `owner` made: it is that process, or was forked from it.
  bool Inherits(sim::ProcessHandle owner) const {
    return owner == process || std::ranges::count(ancestors, owner) != 0;
  }

  Kind kind = Kind::kNew;
  int pid = 0;
  uint32_t command = 0;

  std::string program;
  sim::HostIndex host = sim::kNoHost;
  sim::ProcessHandle process{};
  std::vector<sim::ProcessHandle> ancestors;
  uint64_t token = 0;
  std::unique_ptr<RemoteMemory> memory;
  std::vector<wire::NameSite> sites;
  std::vector<wire::NoteWildcard> wildcards;
};

inline size_t WakeWordOf(sim::ProcessHandle process) {
  return sim::SlotOf(process) % wire::Board::kWakeWords;
}

inline std::string InterfaceOf(const sim::HostView& host) {
  return "simnet" + std::to_string(host.index);
}
inline uint32_t InterfaceIndexOf(const sim::HostView& host) {
  return wire::kFirstInterfaceIndex + host.index;
}

}  // namespace simverbs::server
