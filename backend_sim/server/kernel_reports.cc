// What the Kernel tells simverbs-run about its fabric.
#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "kernel.h"
#include "simverbs/sim/script.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

bool IsInUse(const sim::SwitchPortStatus& port) {
  return port.packets_sent != 0 || port.queued_bytes != 0 || port.pause_frames_received != 0;
}

}  // namespace

void Kernel::NoteDeviceUser(Client& client) {
  if (client.device_user) return;
  client.device_user = device_users_.size();
  device_users_.push_back(
      {client.pid, client.program, client.host_name(), client.command, core_.now()});
}

void Kernel::UpdateDeviceUser(const Client& client, bool has_ended) {
  if (!client.device_user) return;
  channel::DeviceUser& user = device_users_[*client.device_user];
  if (has_ended) user.ended_at = core_.now();
  user.may_have_failed = has_ended && client.has_failed.value_or(true);
  user.has_had_a_qp = client.has_had_a_qp;
  user.awaits_a_peer =
      !client.has_dialled &&
      (client.has_listened || (!client.has_connected_a_qp && !course_log_.HasMetAFault(client)));
  if (notes_call_sites_) user.last_call = client.StackAt(client.last_site);
}

uint64_t Kernel::CountBytesPlaced() const {
  uint64_t bytes = bytes_written_to_ended_processes_ + vms_.bytes_delivered();
  for (const auto& [process, client] : processes_) bytes += client->memory->bytes_written();
  return bytes;
}

void Kernel::SetAside(sim::NodeIndex host, bool is_set_aside) {
  injector_.SetAside(host, is_set_aside);
  if (!is_set_aside) course_log_.Forget(core_.node(host));
}

std::vector<HostEvent> Kernel::TakeHostEvents() {
  std::vector<HostEvent> events = host_faults_.TakeEvents();
  for (const HostEvent& event : events) {
    if (event.kind != HostEvent::Kind::kKill) continue;
    ucma_.ForgetListeners(event.host);
    tcp_listeners_.erase(event.host);
  }
  return events;
}

uint64_t Kernel::CountDataPackets() const {
  uint64_t count = 0;
  for (sim::DeviceIndex device = 0; device < core_.device_count(); ++device)
    count += injector_.CountOf(device, sim::Trigger::kPacket, {});
  return count;
}

void Kernel::DescribeWaits(const Client& client, std::vector<std::string>& lines) {
  const std::string name = Format("%s (pid %d)", client.program.c_str(), client.pid);
  for (const auto& [thread, wait] : client.waits)
    lines.push_back(core_.device(client.home()).config.name + ": " + name + ": " + wait.text);
  for (const sim::Wait& wait : core_.WaitsOf(client.process))
    lines.push_back(core_.device(wait.device).config.name + ": " + name + ": " + wait.text);
}

void Kernel::DescribeWork(channel::Snapshot& snapshot) const {
  snapshot.parts_in_use = core_.PartsInUse();
  for (const sim::Rule& rule : injector_.Fired())
    snapshot.fired_rules.push_back(course_log_.Describe(rule));
  snapshot.bytes_placed = CountBytesPlaced() - (others_work_ ? others_work_->bytes() : 0);
  snapshot.outages = host_faults_.outages();
  snapshot.unreliable = uverbs_->has_had_unreliable_qp();
}

channel::Holdings Kernel::Holdings() const {
  std::map<std::tuple<sim::ProcessHandle, sim::ObjectKind, uint64_t>, channel::Holding> by_site;
  for (sim::DeviceIndex device = 0; device < core_.device_count(); ++device) {
    for (const sim::Resource& object : core_.ResourcesOf(device)) {
      const auto owner = processes_.find(object.process);
      if (object.is_internal || owner == processes_.end() || owner->second->node == nullptr)
        continue;
      const Client& client = *owner->second;
      channel::Holding& holding = by_site[{object.process, object.kind, object.site}];
      if (holding.count == 0)
        holding = {client.host_name(), client.program, object.kind, client.StackAt(object.site)};
      ++holding.count;
      if (object.qp != nullptr && object.qp->state == QpState::kReadyToSend) ++holding.connected;
    }
  }
  channel::Holdings holdings;
  for (auto& [site, holding] : by_site) holdings.objects.push_back(std::move(holding));
  for (const Client& client : clients_) {
    for (const channel::NameSite& site : client.sites)
      holdings.sites.push_back({client.host_name(), client.program, site.frames});
  }
  return holdings;
}

channel::Snapshot Kernel::Inspect(uint32_t command, bool with_waits) {
  for (const Client& client : clients_) UpdateDeviceUser(client, false);
  const auto concerns = [&](uint32_t other) { return command == 0 || other == command; };
  channel::Snapshot snapshot{.omitted_notes = findings_.omitted_notes(),
                             .omitted_misuses = findings_.omitted_misuses(),
                             .used = has_clock_started(),
                             .data_packets = CountDataPackets()};
  std::ranges::copy_if(device_users_, std::back_inserter(snapshot.device_users),
                       [&](const channel::DeviceUser& user) { return concerns(user.command); });
  for (const std::string& problem : {foreign_library_, refused_injection_}) {
    if (!problem.empty()) snapshot.problems.push_back(problem);
  }
  for (sim::DeviceIndex index = 0; index < core_.device_count(); ++index) {
    const sim::DeviceView& device = core_.device(index);
    const sim::NodeIndex host = device.node->index;
    core_.CountPauses(index);
    for (const std::string& text : core_.DescribeReorderings(index))
      snapshot.reorderings.push_back(device.config.name + ": " + text);
    const channel::VmStage vm = vms_.StageOf(host);
    const bool listens =
        ucma_.listens(host) || tcp_listeners_.contains(host) || vm == channel::VmStage::kListening;
    snapshot.hosts.push_back({host, device.config.name, listens, listens, calls_by_host_[host],
                              device.port.counters, device.dead(), vm});
  }
  snapshot.vm_hosts = vms_.hosts();
  std::ranges::copy_if(vms_.bugs(), std::back_inserter(snapshot.kernel_bugs),
                       [&](const channel::KernelBug& bug) { return concerns(bug.command); });
  snapshot.now = core_.now();
  snapshot.pfc_deadlocks = core_.PfcDeadlocks();
  std::ranges::copy_if(core_.SwitchPorts(), std::back_inserter(snapshot.switch_ports), IsInUse);
  std::ranges::copy_if(findings_.all(), std::back_inserter(snapshot.findings),
                       [&](const channel::Finding& finding) { return concerns(finding.command); });
  for (const sim::Rule& rule : injector_.Unfired()) {
    if (command == 0 || std::ranges::count(rules_by_command_[command], rule) != 0)
      snapshot.unfired_rules.push_back(ToString(rule));
  }
  snapshot.tampered = std::ranges::any_of(
      injector_.Fired(), [](const sim::Rule& rule) { return sim::TraitsOf(rule.effect).tampers; });
  if (uverbs_->talks_to_itself()) {
    snapshot.problems.emplace_back(
        "a QP was connected to itself, with the PSN of some other QP, so no data reached a peer. "
        "Two simverbs-run commands have a fabric each: start the server with --server, or give "
        "both "
        "the same --fabric");
  }
  for (const Client& client : clients_) {
    if (client.kind != Client::Kind::kProcess || !concerns(client.command)) continue;
    if (client.command == command) ++snapshot.own_processes;
    if (with_waits) DescribeWaits(client, snapshot.waits);
  }
  if (command == 0) DescribeWork(snapshot);
  return snapshot;
}

}  // namespace simverbs::server
