// Reads the counters of a backend's ports twice, and tells which of those that mean trouble have
// moved. They count the traffic of every program on the port. Use it on the backend's thread.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "simverbs/backend.h"

namespace simverbs::protocol {

struct PortChange {
  // "roce_adp_retrans +3 (retransmissions), ..."; empty if nothing moved.
  std::string Describe() const;
  // Why the port does not keep to --max-retransmits; empty if it does.
  std::string WhyOver(uint64_t max_retransmits) const;

  std::string device{};
  uint8_t port = 0;
  std::vector<PortCounter> moved{};  // Each value is the increase.
  bool counts_retransmissions = false;
  bool counts_link_errors = false;
};

class PortWatch {
 public:
  // With a `device`, it watches only that one.
  explicit PortWatch(Backend& backend, std::string device = "");

  // For each port, since the watch was made.
  std::vector<PortChange> Changes() const { return ChangesUpTo(Read()); }
  // The same, and the watch then starts afresh, with no gap.
  std::vector<PortChange> TakeChanges();

 private:
  using Reading = std::map<std::pair<std::string, uint8_t>, std::map<std::string, uint64_t>>;

  Reading Read() const;
  std::vector<PortChange> ChangesUpTo(const Reading& now) const;

  Backend* backend_;
  std::string device_;
  Reading before_;
};

}  // namespace simverbs::protocol
