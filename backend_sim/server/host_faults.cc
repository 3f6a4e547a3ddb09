#include "host_faults.h"

#include <algorithm>

namespace simverbs::server {

using sim::Effect;

void HostFaults::AddChange(Change change) {
  if (is_deterministic_) changes_.push_back(change);
}

// Empty for a fault that reports do not list as an outage.
std::vector<std::string> HostFaults::VictimsOf(const sim::Rule& rule,
                                               sim::DeviceIndex device) const {
  const sim::DeviceView& view = core_.device(device);
  if (rule.effect == Effect::kLinkDown || rule.effect == Effect::kRemoveDevice)
    return {view.config.name};
  if (!TraitsOf(rule.effect).is_outage) return {};
  if (rule.effect == Effect::kPartition && !rule.target.empty()) return TargetsOf(rule);
  return {view.node->name};
}

void HostFaults::EndOutageOfProcesses(const std::string& host) {
  for (channel::Outage& outage : outages_) {
    if (outage.host == host && EndsProcesses(outage.effect) && !outage.until)
      outage.until = core_.now();
  }
}

void HostFaults::OnStrike(const sim::Rule& rule, sim::DeviceIndex device) {
  if (device == sim::kNoDevice) return AddChange({Change::Kind::kPaths});
  const sim::NodeView* node = core_.device(device).node;
  // A crash or a pause that names a host strikes through each of its devices.
  for (const std::string& host : VictimsOf(rule, device)) {
    const bool is_repeat = !outages_.empty() && outages_.back().host == host &&
                           outages_.back().effect == rule.effect && !outages_.back().until;
    if (is_repeat || outages_.size() == kMostOutages) continue;
    if (EndsProcesses(rule.effect)) EndOutageOfProcesses(host);
    outages_.push_back({host, rule.effect, core_.now()});
  }
  if (EndsProcesses(rule.effect)) {
    for (Client& client : clients_) client.is_killed_by_fault |= client.node == node;
    events_.push_back({HostEvent::Kind::kKill, node->index, rule.duration});
  }
  switch (rule.effect) {
    case Effect::kCrash:
    case Effect::kReboot: return AddChange({Change::Kind::kPowerOff, node->index});
    case Effect::kPause: return AddChange({Change::Kind::kPause, node->index});
    case Effect::kStrayConnection: return AddChange({Change::Kind::kStrayConnection, node->index});
    default: return AddChange({Change::Kind::kPaths});
  }
}

void HostFaults::OnEnd(const sim::Rule& rule, sim::DeviceIndex device) {
  if (device == sim::kNoDevice) return AddChange({Change::Kind::kPaths});
  const sim::NodeIndex node = core_.device(device).node->index;
  for (const std::string& host : VictimsOf(rule, device)) {
    const auto outage = std::ranges::find_if(outages_, [&](const channel::Outage& each) {
      return each.host == host && each.effect == rule.effect && !each.until;
    });
    if (outage != outages_.end()) outage->until = core_.now();
  }
  // A kill may have struck a host that had no power.
  const bool needs_a_boot = core_.node(node).crashed;
  if (EndsProcesses(rule.effect))
    events_.push_back({needs_a_boot ? HostEvent::Kind::kBoot : HostEvent::Kind::kRestart, node});
  AddChange({rule.effect == Effect::kPause ? Change::Kind::kResume : Change::Kind::kPaths, node});
}

void HostFaults::Revive(sim::NodeIndex host) {
  core_.Revive(host);
  AddChange({Change::Kind::kPaths});
}

}  // namespace simverbs::server
