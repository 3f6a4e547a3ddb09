#include "run/aftermath.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "run/comeback.h"
#include "run/readiness.h"
#include "run/ready_command.h"
#include "run/server_time.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultSettleTime = 10s;
// After the probe, the servers have this long to give up what their clients have left behind.
constexpr Duration kTimeToLetGo = 60s;
// They have this much more to close an idle TCP connection, for which nginx takes 75 s.
constexpr Duration kTimeForIdleTimers = 300s;
// Servers that are to be probed will not end, and only have to see that the program has gone.
constexpr Duration kGraceBeforeProbe = 200ms;

uint64_t CountConnections(const channel::Holdings& holdings) {
  uint64_t count = 0;
  for (const channel::Holding& holding : holdings.objects) {
    if (holding.kind == sim::ObjectKind::kQp || holding.kind == sim::ObjectKind::kCmId)
      count += holding.count;
  }
  return count;
}

// It is the servers' last chance to end by themselves.
void GiveServersTheirGrace(RunInProgress& run) {
  const bool has_passed = run.program->end.succeeded();
  Duration grace = has_passed ? run.request.grace : run.request.grace_after_failure;
  // An emulated machine takes seconds over what a process does at once.
  if (run.HasAVm()) grace = run.request.awaits_servers && has_passed ? 30s : 2s;
  AwaitEndOfServers(run, grace);
  if (!run.request.awaits_servers || !has_passed || !run.IsWorthGoingOn()) return;
  for (const Child* server : run.servers) {
    if (!run.request.Judges(server->end.host) || !run.IsUp(*server)) continue;
    run.result.lingering = server->end.host;
    return run.DescribeHang(server);
  }
}

uint64_t MostTurnsFor(const Request& request) {
  return request.settle ? UINT64_MAX : kMostTurnsOfAWait;
}

// Lets the servers' timers run. False if they were given no time, or not all of it.
bool Settle(RunInProgress& run) {
  const Duration time =
      run.request.settle.value_or(run.request.settings.is_deterministic ? kDefaultSettleTime : 0s);
  if (time == 0s || !run.AnyServerIsUp()) return false;
  if (RunServersOn(run, time, MostTurnsFor(run.request))) return true;
  run.result.were_servers_busy = run.IsWorthGoingOn();
  return false;
}

void EndFamilyOf(RunInProgress& run, const Child& child) {
  run.EndOn(child.end.host, [&](const Process& process) { return process.family == child.family; });
}

// Empty if the probe is to run.
std::string WhyNoProbe(const RunInProgress& run) {
  if (run.refuser != nullptr) return "the server on " + run.refuser->end.host + " refused to start";
  for (const Child* server : run.servers) {
    if (server->end.was_struck && run.request.Judges(server->end.host))
      return "a fault has ended the server on " + server->end.host + " for good";
  }
  for (const channel::HostStatus& device : run.supervisor.fabric().Inspect(false).hosts) {
    if (device.is_dead && device.host < run.servers.size() && run.request.Judges(device.name))
      return device.name + " has crashed or lost its device, which nothing can repair";
  }
  return "";
}

// The probe needs a host, even if a fault has struck down that of the program.
void ReviveProgramsHost(RunInProgress& run) {
  for (const channel::HostStatus& device : run.supervisor.fabric().Inspect(false).hosts) {
    if (!device.is_dead || device.host < run.servers.size()) continue;
    run.LetLeftoversFinish();
    EndFamilyOf(run, *run.program);
    run.supervisor.fabric().Revive(device.host);
  }
}

// `output` is as for Launcher::Placement.
const Child& RunProbe(RunInProgress& run, int output = -1) {
  const Time deadline = run.StartClock();
  Child& probe = run.supervisor.StartInShell(
      run.request.probe, {.name = "probe", .host = run.request.programs_host(), .output = output});
  run.Await(probe, deadline);
  return probe;
}

void Probe(RunInProgress& run) {
  const Request& request = run.request;
  if (request.probe.empty()) return;
  if (const std::string why = WhyNoProbe(run); !why.empty())
    return run.result.notes.push_back("the probe was left out, because " + why);
  ReviveProgramsHost(run);
  // A server that has only just been started again may not be listening yet.
  if (run.has_killed_a_host) StartAndAwaitServers(run, run.StartClock());
  const Time start = run.supervisor.Now();
  // In a scenario, what the probe says is not to be taken for the program's last words.
  const int output = request.server_output >= 0 ? memfd_create("probe", MFD_CLOEXEC) : -1;
  const Child& probe = RunProbe(run, output);
  if (output >= 0) {
    run.result.probes_last_line = LastLineIn(output);
    close(output);
  }
  if (run.supervisor.interruption() != 0) return;
  run.result.probe_time = run.supervisor.Now() - start;
  run.result.probe = probe.end;
  if (!probe.is_running) return GiveServersTheirGrace(run);
  run.DescribeHang(nullptr);
  EndFamilyOf(run, probe);
}

// A finding depends on it, so servers that were not too busy to settle get turns in proportion.
void AwaitIdleTimers(RunInProgress& run) {
  const auto has_let_go = [&] {
    return std::ranges::none_of(run.supervisor.fabric().Holdings().hosts_with_dead_peers,
                                [&](const std::string& host) { return run.request.Judges(host); });
  };
  if (has_let_go()) return;
  const uint64_t turns = kMostTurnsOfAWait * (kTimeForIdleTimers / kDefaultSettleTime);
  WhileServersMayEnd(run, [&] {
    run.result.were_servers_busy = !RunOn(run.supervisor, kTimeForIdleTimers, turns, has_let_go);
  });
}

// A server may rightly keep a connection until a timer says that its client has gone.
// It gives what they hold then, or nothing if they are too busy to be watched for that long.
std::optional<channel::Holdings> AwaitLettingGo(RunInProgress& run) {
  // A server whose timers are quick is costly to watch, and so gets more turns only if needed.
  constexpr uint64_t kTurnsInAnyCase = 5000;
  const Fabric& fabric = run.supervisor.fabric();
  const Time end = run.supervisor.Now() + kTimeToLetGo;
  if (run.request.settings.is_deterministic && !RunServersOn(run, kTimeToLetGo, kTurnsInAnyCase) &&
      run.IsWorthGoingOn() &&
      CountConnections(fabric.Holdings()) > CountConnections(run.result.holdings_at_start)) {
    run.result.were_servers_busy =
        !RunServersOn(run, end - run.supervisor.Now(), MostTurnsFor(run.request));
  }
  if (!run.result.were_servers_busy) AwaitIdleTimers(run);
  if (run.result.were_servers_busy) return std::nullopt;
  return fabric.Holdings();
}

// False unless every one passes. Nobody has promised that a probe can be repeated, so its failure
// is no finding.
bool RepeatProbe(RunInProgress& run, uint64_t times) {
  const std::vector<Crash> earlier = run.Crashes();
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  const Child* probe = nullptr;
  for (uint64_t done = 0; done < times; ++done) {
    probe = &RunProbe(run, nowhere);
    if (!probe->end.succeeded()) break;
  }
  close(nowhere);
  if (probe->end.succeeded()) return true;
  EndFamilyOf(run, *probe);
  run.ExcuseCrashesSince(earlier,
                         [&](const Crash& crash) { return crash.host == probe->end.host; });
  run.result.notes.emplace_back(
      "the probe failed when it was repeated, so it is not known whether the servers leak with "
      "their clients");
  return false;
}

// What the judged servers have gained since `before`, and do not let go of. On the wall clock the
// wait for that is real, so it is short unless the answer is `final`.
std::vector<Surplus> LastingGrowth(RunInProgress& run, const channel::Holdings& before,
                                   const std::string& when, bool is_final) {
  const auto growth = [&] {
    std::vector<Surplus> all = GrowthBetween(before, run.supervisor.fabric().Holdings(), when);
    std::erase_if(all, [&](const Surplus& each) { return !run.request.Judges(each.host); });
    return all;
  };
  if (run.request.settings.is_deterministic)
    return AwaitLettingGo(run) ? growth() : std::vector<Surplus>();
  const Duration time = is_final ? run.request.settle.value_or(kTimeToLetGo) : kGraceBeforeProbe;
  run.supervisor.ServeUntil(
      run.supervisor.Now() + time, [&] { return growth().empty(); }, 20ms);
  return growth();
}

// A server that leaks with its clients cannot be told from one that fills a pool or a cache, but by
// serving more clients than that is for. Each round is made only if the last has shown growth.
void LookForGrowth(RunInProgress& run) {
  constexpr uint64_t kProbesInRound[] = {8, 64, 256, 8};
  const Fabric& fabric = run.supervisor.fabric();
  std::vector<Surplus> growth = GrowthBetween(run.result.holdings_at_start, fabric.Holdings(), "");
  uint64_t earlier_probes = 0;
  for (const uint64_t& probes : kProbesInRound) {
    const channel::Holdings before = fabric.Holdings();
    if (growth.empty() || !run.IsWorthGoingOn() || !RepeatProbe(run, probes)) return;
    const std::string when = "after " + Count(probes, "probe") +
                             " with no fault, though it had served " +
                             std::to_string(earlier_probes) + " before them";
    growth = LastingGrowth(run, before, when, &probes == std::prev(std::end(kProbesInRound)));
    earlier_probes += probes;
  }
  run.result.growth = growth;
}

}  // namespace

void AwaitServers(RunInProgress& run) {
  // Under heavy traffic a virtual second takes minutes, and whoever sent us a signal is waiting.
  if (run.request.settings.is_deterministic && run.supervisor.request_to_end() != 0) return;
  if (run.request.probe.empty()) return GiveServersTheirGrace(run);
  AwaitEndOfServers(run, kGraceBeforeProbe);
}

void ExamineServers(RunInProgress& run, Restarter& restarter) {
  const bool was_asked_to_end = run.supervisor.request_to_end() != 0;
  if (was_asked_to_end || (run.result.timed_out && !run.AnyServerIsUp())) return;
  restarter.HoldRestarts();
  // On a shared fabric the rules may be those of other commands.
  if (run.request.shared_fabric.empty()) run.supervisor.fabric().EndFaults();
  if (run.result.timed_out) EndFamilyOf(run, *run.program);
  if (run.has_killed_a_host) AwaitComebacks(run, restarter);
  const bool has_settled = Settle(run);
  if (run.IsWorthGoingOn()) Probe(run);
  if (!run.IsWorthGoingOn()) return;
  const bool have_leftovers_finished = run.LetLeftoversFinish();
  // On the wall clock they were given too little time to tell.
  if (!have_leftovers_finished && run.request.settings.is_deterministic) {
    std::ranges::move(LeftBehind(run.supervisor.fabric().Inspect(false), run.request),
                      std::back_inserter(run.result.unfinished));
  }
  const RunResult& result = run.result;
  const bool looks_for_growth = run.request.strict && run.request.looks_for_growth &&
                                run.request.is_undisturbed() && result.probe &&
                                result.probe->succeeded() && !result.were_servers_busy;
  if ((!has_settled && !looks_for_growth) || !run.IsWorthGoingOn()) return;
  if (!have_leftovers_finished)
    run.EndOn(run.program->end.host, [&](const Process& each) { return run.IsLeftOver(each); });
  if (has_settled) run.result.holdings = AwaitLettingGo(run);
  if (looks_for_growth && !result.were_servers_busy) LookForGrowth(run);
}

}  // namespace simverbs::harness
