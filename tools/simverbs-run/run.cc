#include "run.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "ending.h"
#include "readiness.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::runner {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultSettleTime = 10s;
// After the probe, the servers have this long to give up what their clients have left behind.
constexpr Duration kTimeToLetGo = 60s;
// Servers that are to be probed will not end, and only have to see that the program has gone.
constexpr Duration kGraceBeforeProbe = 200ms;

// "gzip (pid 12), tee (pid 13)".
std::string SomeOf(std::vector<std::string> names) {
  constexpr size_t kMostNamed = 8;
  if (const size_t count = names.size(); count > kMostNamed) {
    names.resize(kMostNamed);
    names.push_back("and " + Count(count - kMostNamed, "other"));
  }
  return absl::StrJoin(names, ", ");
}

bool IsAmong(const Crash& crash, const std::vector<Crash>& crashes) {
  return std::ranges::any_of(crashes, [&](const Crash& other) {
    return other.cause == crash.cause && other.host == crash.host;
  });
}

uint64_t CountConnections(const std::vector<wire::Holding>& holdings) {
  uint64_t count = 0;
  for (const wire::Holding& holding : holdings) {
    if (holding.kind == sim::ObjectKind::kQp || holding.kind == sim::ObjectKind::kCmId)
      count += holding.count;
  }
  return count;
}

class Stages {
 public:
  Stages(const Request& request, Supervisor& supervisor, const CrashLog& crash_log)
      : request_(request),
        supervisor_(supervisor),
        crash_log_(crash_log),
        fabric_(supervisor.fabric()),
        deterministic_(supervisor.deterministic()) {}

  RunResult Run() {
    const Time real_start = WallTime();
    RunProgram();
    if (IsWorthGoingOn() && !result_.timed_out) AwaitServers(!request_.probe.empty());
    // What comes later is not the program's work, and no fault is to strike it.
    const wire::Snapshot work = fabric_.Inspect(false);
    if (IsWorthGoingOn()) RunAftermath();
    // What processes do once we have begun to end them is no crash.
    result_.crashes = CrashesSoFar();
    EndEverything();
    AwaitGuests();
    DescribeFabric(work);
    if (program_ != nullptr) result_.program = program_->end;
    for (const Child* server : servers_) result_.servers.push_back(server->end);
    RunCheck();
    NoteWhatWasNotRun();
    if (deterministic_ != nullptr && request_.is_trial) deterministic_->SetAsideLeftovers();
    if (deterministic_ != nullptr) result_.repeatability = deterministic_->Summarise();
    result_.real_time = WallTime() - real_start;
    return std::move(result_);
  }

 private:
  // The program, the probe and the check each have the whole of the limits.
  Time StartClock() {
    supervisor_.Resume({.stall = request_.stall_limit(), .total = request_.real_limit});
    return After(supervisor_.Now(), request_.timeout.value_or(kNever));
  }

  // False if it is still running.
  bool Await(Child& child, Time deadline) {
    supervisor_.ServeUntil(deadline,
                           [&] { return !child.is_running || supervisor_.IsDeadlocked(); });
    child.end.ended_by_us = child.is_running;
    child.end.ran_out_of_time = child.is_running && !supervisor_.IsDeadlocked();
    if (child.is_running && !supervisor_.exceeded_limit().empty())
      deterministic_->AddEscape("the run was ended by the wall clock");
    return !child.is_running;
  }

  // Says who waits for what. Of several hangs, the first that counts is described.
  void DescribeHang() {
    if (result_.timed_out && request_.Judges(result_.program.host) && has_described_hang_) return;
    has_described_hang_ = true;
    waits_ = fabric_.Inspect(true).waits;
    if (deterministic_ == nullptr) return;
    result_.stuck_in = deterministic_->FunctionsOfThreads();
    if (request_.settings.explains) result_.threads = deterministic_->DescribeThreads();
  }

  void RunProgram() {
    const Time start = supervisor_.Now();
    const Time deadline = StartClock();
    for (const std::string& command : request_.servers) {
      servers_.push_back(
          &supervisor_.StartInShell(command, {.name = "server" + std::to_string(servers_.size()),
                                              .host = servers_.size(),
                                              .in_background = true,
                                              .output = request_.server_output}));
    }
    result_.unready = AwaitReadiness(supervisor_, request_, servers_, deadline);
    for (const Child* server : servers_) {
      if (server->end.failed() && !IsUp(*server)) refuser_ = server;
    }
    result_.holdings_at_start = fabric_.Holdings();

    result_.program = {absl::StrJoin(request_.command, " ")};
    if (supervisor_.interruption() != 0) {
      result_.program.wait_status = W_EXITCODE(0, supervisor_.interruption());
    } else if (!result_.unready.empty()) {
      result_.program.wait_status = W_EXITCODE(kFailed, 0);
      result_.timed_out = supervisor_.is_halted() || supervisor_.Now() >= deadline;
    } else {
      program_ = &supervisor_.Start(result_.program.command, request_.command,
                                    {.name = "program", .host = request_.programs_host()});
      result_.program.host = program_->end.host;
      supervisor_.PassSignalsTo(*program_);
      result_.timed_out = !Await(*program_, deadline) && supervisor_.interruption() == 0;
    }
    result_.elapsed = supervisor_.Now() - start;
    if (!result_.timed_out) return;
    result_.deadlocked = program_ != nullptr && supervisor_.IsDeadlocked();
    result_.exceeded_limit = supervisor_.exceeded_limit();
    DescribeHang();
  }

  bool IsWorthGoingOn() const {
    return program_ != nullptr && supervisor_.interruption() == 0 && result_.stall.empty();
  }

  bool IsUp(const Child& server) const {
    return server.is_running || !supervisor_.FamilyOf(server).empty();
  }

  bool IsServers(const Process& process) const {
    return std::ranges::any_of(
        servers_, [&](const Child* server) { return process.family == server->family; });
  }

  bool AnyServerIsUp() const {
    return std::ranges::any_of(servers_, &Child::is_running) ||
           std::ranges::any_of(servers_, [&](const Child* server) { return IsUp(*server); });
  }

  // No process may keep the turn for ever, even where the user has given no limit for the program.
  void WatchForStalls() {
    constexpr Duration kLongestStall = 60s;
    const Duration limit = request_.stall_limit();
    supervisor_.Resume({.stall = limit != kNever ? limit : kLongestStall});
  }

  void NoteStall() {
    if (supervisor_.exceeded_limit().empty() || !result_.stall.empty()) return;
    result_.stall =
        "after the program, a process computed without end: " + supervisor_.exceeded_limit();
    deterministic_->AddEscape("the run was ended by the wall clock");
    DescribeHang();
  }

  // Gives them a moment to end by themselves.
  void AwaitServers(bool is_before_probe) {
    const bool has_passed = program_->end.succeeded();
    Duration grace = has_passed ? request_.grace : request_.grace_after_failure;
    if (is_before_probe) grace = kGraceBeforeProbe;
    WatchForStalls();
    supervisor_.ServeUntil(supervisor_.Now() + grace, [&] {
      return !AnyServerIsUp() && fabric_.Inspect(false).own_processes == 0;
    });
    NoteStall();
    if (!request_.awaits_servers || !has_passed || is_before_probe || !IsWorthGoingOn()) return;
    for (const Child* server : servers_) {
      if (!request_.Judges(server->end.host) || !IsUp(*server)) continue;
      result_.lingering = server->end.host;
      return DescribeHang();
    }
  }

  void RunAftermath() {
    const bool was_asked_to_end = supervisor_.request_to_end() != 0;
    if (was_asked_to_end || (result_.timed_out && !AnyServerIsUp())) return;
    // On a shared fabric the rules may be those of other commands.
    if (request_.shared_fabric.empty()) fabric_.EndFaults();
    if (result_.timed_out) EndFamilyOf(*program_);
    const bool has_settled = Settle();
    if (IsWorthGoingOn()) Probe();
    if (IsWorthGoingOn()) LetLeftoversFinish();
    if (IsWorthGoingOn() && has_settled) AwaitLettingGo();
  }

  // As RunOn, until no server is up. A server that ends meanwhile is late.
  bool RunServersOn(Duration time, uint64_t most_turns) {
    std::vector<Child*> running;
    std::ranges::copy_if(servers_, std::back_inserter(running), &Child::is_running);
    const std::vector<Crash> crashes_before = CrashesSoFar();
    WatchForStalls();
    const bool is_done = RunOn(supervisor_, time, most_turns, [&] { return !AnyServerIsUp(); });
    NoteStall();
    for (Child* server : running) {
      server->end.is_late = !server->is_running;
      if (server->end.is_late && server->end.wait_status != 0)
        hosts_without_leaks_.push_back(server->end.host);
    }
    // The SIGALRM of a watchdog, say, is another way for a server to end when it is idle.
    for (const Crash& crash : CrashesSoFar()) {
      if (crash.may_be_meant && !IsAmong(crash, crashes_before)) excused_crashes_.push_back(crash);
    }
    return is_done;
  }

  uint64_t MostTurns() const { return request_.settle ? UINT64_MAX : kMostTurnsOfAWait; }

  // Lets the servers' timers run. False if they were given no time, or not all of it.
  bool Settle() {
    const Duration time =
        request_.settle.value_or(deterministic_ != nullptr ? kDefaultSettleTime : 0s);
    if (time == 0s || !AnyServerIsUp()) return false;
    if (RunServersOn(time, MostTurns())) return true;
    result_.were_servers_busy = IsWorthGoingOn();
    return false;
  }

  // Empty if the probe is to run.
  std::string WhyNoProbe() const {
    if (refuser_ != nullptr) return "the server on " + refuser_->end.host + " refused to start";
    for (const wire::HostStatus& device : fabric_.Inspect(false).hosts) {
      if (device.is_dead && device.host < servers_.size() && request_.Judges(device.name))
        return device.name + " has crashed or lost its device, which nothing can repair";
    }
    return "";
  }

  // The probe needs a host, even if a fault has struck down that of the program.
  void ReviveProgramsHost() {
    for (const wire::HostStatus& device : fabric_.Inspect(false).hosts) {
      if (!device.is_dead || device.host < servers_.size()) continue;
      if (!result_.timed_out) LetLeftoversFinish();
      EndFamilyOf(*program_);
      fabric_.Revive(device.host);
    }
  }

  void Probe() {
    if (request_.probe.empty()) return;
    if (const std::string why = WhyNoProbe(); !why.empty())
      return result_.notes.push_back("the probe was left out, because " + why);
    ReviveProgramsHost();
    const Time start = supervisor_.Now();
    const Time deadline = StartClock();
    Child& probe = supervisor_.StartInShell(request_.probe,
                                            {.name = "probe", .host = request_.programs_host()});
    const bool has_ended = Await(probe, deadline);
    if (supervisor_.interruption() != 0) return;
    result_.probe_time = supervisor_.Now() - start;
    result_.probe = probe.end;
    if (has_ended) return AwaitServers(false);
    DescribeHang();
    EndFamilyOf(probe);
  }

  // Those that the program has left behind, such as the gzip of `>(gzip >log.gz)`.
  void LetLeftoversFinish() {
    const auto is_left_over = [&](const Process& process) { return !IsServers(process); };
    WatchForStalls();
    LetFinish(supervisor_, is_left_over, request_.is_trial ? 1s : 5s);
    std::vector<std::string> names;
    for (const Process& process : supervisor_.Processes()) {
      if (is_left_over(process)) names.push_back(supervisor_.NameOf(process));
    }
    if (names.empty() || supervisor_.interruption() != 0) return;
    result_.notes.push_back("these outlived the program, did not finish, and were ended: " +
                            SomeOf(names));
  }

  // A server may rightly keep a connection until a timer says that its client has gone.
  void AwaitLettingGo() {
    // A server whose timers are quick is costly to watch, and so gets more turns only if needed.
    constexpr uint64_t kTurnsInAnyCase = 5000;
    const Time end = supervisor_.Now() + kTimeToLetGo;
    if (deterministic_ != nullptr && !RunServersOn(kTimeToLetGo, kTurnsInAnyCase) &&
        IsWorthGoingOn() &&
        CountConnections(fabric_.Holdings()) > CountConnections(result_.holdings_at_start))
      result_.were_servers_busy = !RunServersOn(end - supervisor_.Now(), MostTurns());
    if (!result_.were_servers_busy) result_.holdings = fabric_.Holdings();
  }

  std::vector<Crash> CrashesSoFar() const {
    std::vector<int> exit_statuses;
    const auto add_status = [&](const Child* child) {
      // A signal that we passed on is no crash.
      if (child != nullptr && child->end.failed() && WIFEXITED(child->end.wait_status) &&
          supervisor_.request_to_end() == 0)
        exit_statuses.push_back(WEXITSTATUS(child->end.wait_status));
    };
    add_status(program_);
    std::ranges::for_each(servers_, add_status);
    std::vector<Crash> crashes =
        crash_log_.Crashes(fabric_.Inspect(false).device_users, exit_statuses);
    std::erase_if(crashes, [&](const Crash& crash) { return IsAmong(crash, excused_crashes_); });
    return crashes;
  }

  void End(const ProcessFilter& is_doomed) {
    // A search has no use for a server's last words, unless a check may look at them.
    const int signal = request_.is_trial && request_.check.empty() ? SIGKILL : SIGTERM;
    const bool is_in_a_hurry =
        request_.is_trial || result_.timed_out || supervisor_.request_to_end() != 0;
    const std::vector<std::string> killed =
        EndProcesses(supervisor_, is_doomed, signal, is_in_a_hurry ? 1s : 10s);
    if (!killed.empty())
      result_.notes.push_back("these did not end at SIGTERM, and were killed: " + SomeOf(killed));
  }

  // What then befalls its own host is our doing. What befalls a server still counts.
  void EndFamilyOf(const Child& child) {
    const std::vector<Crash> crashes_before = CrashesSoFar();
    End([&](const Process& process) { return process.family == child.family; });
    for (const Crash& crash : CrashesSoFar()) {
      if (crash.host == child.end.host && !IsAmong(crash, crashes_before))
        excused_crashes_.push_back(crash);
    }
    hosts_without_leaks_.push_back(child.end.host);
  }

  // What they then leave behind is no leak.
  void EndEverything() {
    if (supervisor_.Processes().empty()) return;
    for (Child* server : servers_) server->end.ended_by_us = IsUp(*server) && !server->end.failed();
    fabric_.ForgiveLeaks();
    End([](const Process& /*process*/) { return true; });
  }

  void AwaitGuests() {
    fabric_.Serve({});
    if (!fabric_.has_guests() || supervisor_.interruption() != 0) return;
    if (isatty(STDERR_FILENO) != 0)
      std::fputs("simverbs-run: serving the fabric until its other commands end\n", stderr);
    supervisor_.ServeUntil(result_.timed_out ? supervisor_.Now() : StartClock(),
                           [&] { return !fabric_.has_guests(); });
  }

  void DescribeFabric(const wire::Snapshot& work) {
    wire::Snapshot& fabric = result_.fabric = fabric_.Inspect(false);
    fabric.waits = std::move(waits_);
    if (request_.shared_fabric.empty()) {
      fabric.events = work.events;
      fabric.bytes_placed = work.bytes_placed;
      fabric.data_packets = work.data_packets;
    }
    // Findings are only ever added, so those beyond the earlier ones come from the aftermath.
    const auto later =
        fabric.findings.begin() + std::min(work.findings.size(), fabric.findings.size());
    const auto is_excused = [&](const wire::Finding& finding) {
      return finding.kind == sim::MisuseKind::kLeak &&
             std::ranges::count(hosts_without_leaks_, HostOf(finding.host)) != 0;
    };
    fabric.findings.erase(std::remove_if(later, fabric.findings.end(), is_excused),
                          fabric.findings.end());
  }

  void RunCheck() {
    if (request_.check.empty() || supervisor_.interruption() != 0) return;
    if (!result_.program.succeeded()) {
      if (!request_.Judges(result_.program.host))
        result_.notes.emplace_back("the check was left out, because the program did not exit 0");
      return;
    }
    const Time deadline = StartClock();
    Child& check = supervisor_.StartInShell(request_.check, {.name = "check"});
    supervisor_.PassSignalsTo(check);
    if (Await(check, deadline) && supervisor_.request_to_end() == 0) LetLeftoversFinish();
    if (supervisor_.interruption() == 0) result_.check = check.end;
    EndEverything();
  }

  void NoteWhatWasNotRun() {
    result_.interruption = supervisor_.interruption();
    if (supervisor_.request_to_end() == 0) return;
    const std::string why =
        " did not finish, because of " + SignalName(supervisor_.request_to_end());
    if (!request_.probe.empty() && !result_.probe) result_.not_run.push_back("the probe" + why);
    if (!request_.check.empty() && !result_.check) result_.not_run.push_back("the check" + why);
  }

  const Request& request_;
  Supervisor& supervisor_;
  const CrashLog& crash_log_;
  Fabric& fabric_;
  server::DeterministicRun* const deterministic_;

  std::vector<Child*> servers_;     // By host.
  Child* program_ = nullptr;        // Null if it was never started.
  const Child* refuser_ = nullptr;  // A server that had failed before the program was started.

  RunResult result_;
  std::vector<std::string> waits_;
  bool has_described_hang_ = false;
  // What befell these after the program was our doing, or was to be expected.
  std::vector<std::string> hosts_without_leaks_;
  std::vector<Crash> excused_crashes_;
};

}  // namespace

absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings) {
  Signals signals;
  std::unique_ptr<Fabric> fabric;
  SIMVERBS_ASSIGN_OR_RETURN(fabric, Fabric::Open(request, settings, signals.fd()));
  const Janitor janitor(fabric->own_folder());
  CrashLog crash_log(fabric->folder(), fabric->shown_folder(), fabric->command());
  absl::StatusOr<Launcher> launcher = Launcher::For(*fabric, signals, janitor, crash_log, request);
  if (!launcher.ok()) return launcher.status();
  Supervisor supervisor(request, *fabric, signals, janitor, crash_log, *std::move(launcher));
  return Stages(request, supervisor, crash_log).Run();
}

}  // namespace simverbs::tools::runner
