#include "simverbs/protocol/port_watch.h"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "simverbs/protocol/counter_table.h"

namespace simverbs::protocol {

std::string PortChange::Describe() const {
  std::string text;
  for (const PortCounter& counter : moved) {
    absl::StrAppendFormat(&text, "%s%s +%u", text.empty() ? "" : ", ", counter.name, counter.value);
    if (const std::optional<Meaning> meaning = MeaningOf(counter.name))
      text += " (" + std::string(KindOf(*meaning)) + ")";
  }
  return text;
}

// One retransmission can move several counters, so each is held to the limit, and not their sum.
std::string PortChange::WhyOver(uint64_t max_retransmits) const {
  if (!counts_retransmissions)
    return absl::StrFormat(
        "%s port %u has no counter of retransmissions, so --max-retransmits cannot be checked",
        device, port);
  for (const PortCounter& counter : moved) {
    if (!IsRetransmission(MeaningOf(counter.name)) || counter.value <= max_retransmits) continue;
    return absl::StrFormat(
        "%s of %s port %u rose by %u, above --max-retransmits %u; it counts for the whole port",
        counter.name, device, port, counter.value, max_retransmits);
  }
  return "";
}

PortWatch::PortWatch(Backend& backend, std::string device)
    : backend_(&backend), device_(std::move(device)), before_(Read()) {}

PortWatch::Reading PortWatch::Read() const {
  Reading reading;
  for (Device* device : backend_->Devices().value_or(std::vector<Device*>())) {
    if (!device_.empty() && device->info().name != device_) continue;
    for (int number = 1; number <= device->info().ports; ++number) {
      const auto port = static_cast<uint8_t>(number);
      reading[{device->info().name, port}] = KnownCounters(device->QueryCountersByOrigin(port));
    }
  }
  return reading;
}

std::vector<PortChange> PortWatch::TakeChanges() {
  Reading now = Read();
  std::vector<PortChange> changes = ChangesUpTo(now);
  before_ = std::move(now);
  return changes;
}

std::vector<PortChange> PortWatch::ChangesUpTo(const Reading& now) const {
  std::vector<PortChange> changes;
  for (const auto& [port, values] : now) {
    const auto earlier = before_.find(port);
    if (earlier == before_.end()) continue;
    PortChange& change = changes.emplace_back(PortChange{port.first, port.second});
    for (const auto& [name, value] : values) {
      const auto before = earlier->second.find(name);
      if (before == earlier->second.end()) continue;
      const std::optional<Meaning> meaning = MeaningOf(name);
      change.counts_retransmissions |= IsRetransmission(meaning);
      change.counts_link_errors |= meaning == Meaning::kLinkErrors;
      if (before->second == value) continue;
      // A counter that went down has been cleared meanwhile.
      change.moved.push_back({name, value > before->second ? value - before->second : value});
    }
  }
  return changes;
}

}  // namespace simverbs::protocol
