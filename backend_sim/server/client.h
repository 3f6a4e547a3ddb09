// What the server keeps for one connection: a process, or a simverbs-run that has joined.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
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

  // The names under which it sees a host's device and interface.
  std::string DeviceOf(const sim::HostView& seen) const {
    return device_name.empty() ? seen.config.device : device_name;
  }
  std::string InterfaceOf(const sim::HostView& seen) const {
    return "simnet" + std::to_string(device_name.empty() ? seen.index : 0);
  }
  // Where to report a mistake that involves no device.
  sim::HostIndex home() const { return host != sim::kNoHost ? host : 0; }

  Kind kind = Kind::kNew;
  int pid = 0;
  uint32_t command = 0;

  std::string program;
  sim::HostIndex host = sim::kNoHost;
  std::string device_name;  // As Settings::device_name, if it sees only one device.
  bool has_opened_device = false;
  uint64_t data_packets_before = 0;  // For a command: those that were sent before it joined.
  sim::ProcessHandle process{};
  std::vector<sim::ProcessHandle> ancestors;
  uint64_t token = 0;
  std::unique_ptr<RemoteMemory> memory;
  std::vector<wire::NameSite> sites;
  std::vector<wire::NoteWildcard> wildcards;

  struct Wait {
    std::string text;
    uint64_t site = 0;
    Time since{};
  };
  std::map<int, Wait> waits;  // By thread, as wire::NoteWait has told them.
};

inline size_t WakeWordOf(sim::ProcessHandle process) {
  return sim::SlotOf(process) % wire::Board::kWakeWords;
}

inline uint32_t InterfaceIndexOf(const sim::HostView& host) {
  return wire::kFirstInterfaceIndex + host.index;
}

}  // namespace simverbs::server
