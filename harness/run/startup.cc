#include "run/startup.h"

#include <algorithm>
#include <optional>
#include <string>

#include "run/readiness.h"

namespace simverbs::harness {
namespace {

bool HasSentAnything(const channel::Snapshot& fabric, const std::string& host) {
  return std::ranges::any_of(fabric.hosts, [&](const channel::HostStatus& device) {
    return HostOf(device.name) == host && device.counters.packets_sent != 0;
  });
}

// The command of --ready may well be a client, and is only our means. No rule is spent on it.
void SetReadyCommandAside(RunInProgress& run, bool is_set_aside) {
  const std::optional<size_t> host = run.request.programs_host();
  if (run.request.ready.empty() || !host) return;
  run.supervisor.fabric().SetAside(static_cast<sim::NodeIndex>(*host), is_set_aside);
}

// Nor is its traffic the program's, and the same goes for those of a cluster file.
void NoteTrafficOfReadyCommands(RunInProgress& run) {
  const std::optional<Cluster>& cluster = run.request.cluster;
  const auto has_one = [](const ClusterHost& host) { return !host.ready.empty(); };
  if (run.request.ready.empty() && !(cluster && std::ranges::any_of(cluster->hosts, has_one)))
    return;
  const channel::Snapshot snapshot = run.supervisor.fabric().Inspect(false);
  run.bytes_of_ready_command = snapshot.bytes_placed;
  run.packets_of_ready_command = snapshot.data_packets;
}

// If so, a scenario goes on as it would have with no such command.
bool HasFaultStruckAReadyCommand(const RunInProgress& run, const channel::Snapshot& fabric) {
  if (!run.request.is_trial || fabric.fired_rules.empty() || run.supervisor.is_halted() ||
      run.request.ready.empty() || run.request.cluster)
    return false;
  const auto is_of_the_network = [](const sim::Rule& rule) {
    return rule.effect != sim::Effect::kFail;
  };
  return std::ranges::any_of(run.request.settings.rules, is_of_the_network) ||
         std::ranges::any_of(run.servers, [&](const Child* server) {
           return HasSentAnything(fabric, server->end.host) || !run.IsUp(*server);
         });
}

}  // namespace

void StartServers(RunInProgress& run, Time& deadline) {
  SetReadyCommandAside(run, true);
  run.result.unready = StartAndAwaitServers(run, deadline);
  const channel::Snapshot fabric = run.supervisor.fabric().Inspect(false);
  if (!run.result.unready.empty() && HasFaultStruckAReadyCommand(run, fabric)) {
    run.result.unready.clear();
    run.End([&](const Process& process) { return run.IsLeftOver(process); }, false);
    deadline = run.StartClock();
  }
  SetReadyCommandAside(run, false);
  NoteTrafficOfReadyCommands(run);
  run.result.fabric_time_at_start = fabric.now;
  for (const channel::HostStatus& device : fabric.hosts) {
    if (device.has_listened) run.listeners_at_start.insert(device.host);
  }
  const auto down = run.hosts_down.find(run.servers.size());
  if (run.result.unready.empty() && down != run.hosts_down.end() && !down->second)
    run.result.unready = "the program was not started, because a fault had ended its host for good";
  for (const Child* server : run.servers) {
    if (server->end.failed() && !run.IsUp(*server) && !HasSentAnything(fabric, server->end.host))
      run.refuser = server;
  }
  // What a server holds for a client that has only just left is nothing to go by.
  channel::Holdings& holdings = run.result.holdings_at_start = run.supervisor.fabric().Holdings();
  std::erase_if(holdings.objects, [&](const channel::Holding& holding) {
    return !run.request.ready.empty() && HasSentAnything(fabric, holding.host);
  });
}

}  // namespace simverbs::harness
