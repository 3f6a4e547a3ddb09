#include "run/comeback.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>

#include "run/readiness.h"
#include "run/server_time.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToListenAgain = 60s;

// A server may need another to be back, or its old port to be free. So the outages keep their
// order, and in virtual time their length too.
void FinishOutages(RunInProgress& run, Restarter& restarter) {
  Supervisor& supervisor = run.supervisor;
  supervisor.ServeUntil(supervisor.Now(), [] { return true; });
  while (const std::optional<Time> due = restarter.NextHeldRestart()) {
    if (run.request.settings.is_deterministic && *due > supervisor.Now()) {
      WhileServersMayEnd(run, [&] {
        RunOn(supervisor, *due - supervisor.Now(), kMostTurnsOfAWait, [] { return false; });
      });
    }
    if (!run.IsWorthGoingOn()) return;
    if (restarter.ReleaseNextRestart()) AwaitEndOfServers(run, run.request.grace);
  }
}

bool IsAServerGoneForGood(const RunInProgress& run) {
  const channel::Snapshot fabric = run.supervisor.fabric().Inspect(false);
  return std::ranges::any_of(fabric.hosts, [&](const channel::HostStatus& device) {
    return device.host < run.servers.size() &&
           (device.is_dead || run.hosts_down.contains(device.host));
  });
}

bool Listens(const RunInProgress& run, size_t host) {
  const channel::Snapshot fabric = run.supervisor.fabric().Inspect(false);
  return std::ranges::find(fabric.hosts, host, &channel::HostStatus::host)->listens;
}

// False if it does not.
bool AwaitListener(RunInProgress& run, size_t host) {
  if (Listens(run, host)) return true;
  Child& server = *run.servers[host];
  const Duration time = std::max(kTimeToListenAgain, run.request.settle.value_or(0s));
  bool has_had_its_time = false;
  WhileServersMayEnd(run, [&] {
    has_had_its_time = RunOn(run.supervisor, time, kMostTurnsOfAWait,
                             [&] { return Listens(run, host) || !run.IsUp(server); });
  });
  if (Listens(run, host)) return true;
  if (!has_had_its_time || server.end.was_stopped) return false;
  server.end.is_late = false;
  const std::string start = "the server on " + server.end.host + " was started again, but ";
  if (run.IsUp(server)) {
    run.result.failed_restarts.push_back(start + "did not listen within " + FormatDuration(time));
  } else if (!server.end.failed()) {
    run.result.failed_restarts.push_back(start + "ended before it listened");
  }
  return false;
}

// The command may ask for a role that a failover has rightly changed. So it fails the run only if
// the server fails before the command has passed.
void AwaitReadyCommand(RunInProgress& run, size_t host) {
  Child& server = *run.servers[host];
  if (!run.request.cluster || run.request.cluster->hosts[host].ready.empty() || !run.IsUp(server))
    return;
  std::string why;
  WhileServersMayEnd(run, [&] { why = WhyNotReadyAgain(run, host); });
  if (why.empty()) return;
  server.end.is_late = false;
  run.result.notes.push_back("after it was started again, " + why);
}

}  // namespace

void AwaitComebacks(RunInProgress& run, Restarter& restarter) {
  FinishOutages(run, restarter);
  // The others may rightly be waiting for that one. A virtual machine may take minutes to boot.
  if (IsAServerGoneForGood(run) || run.HasAVm()) return;
  for (const size_t host : restarter.restarted_servers()) {
    if (!run.IsWorthGoingOn() || !run.request.Judges(run.servers[host]->end.host)) continue;
    if (!restarter.HasListened(host) || AwaitListener(run, host)) AwaitReadyCommand(run, host);
  }
}

}  // namespace simverbs::harness
