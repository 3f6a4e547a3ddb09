#include "run/readiness.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <utility>

#include "run/hosts.h"
#include "run/ready_command.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQuietTime = 1s;
// A server that makes calls, or runs, or waits for a processor, is still starting for this long.
constexpr Duration kLongestStart = 15s;
constexpr Duration kLongestStartOfAVm = 30s;
constexpr Duration kPauseBetweenBusyChecks = 100ms;
constexpr Duration kPauseBetweenLooks = 2ms;
constexpr Duration kLongestWaitForReady = 60s;

// A server with no such command is ready once it listens, has ended, or has been idle for a while.
// A daemon is the server that its starter has left behind.
class ReadinessGuess {
 public:
  ReadinessGuess(size_t host, Time start)
      : host_(host), start_(start), last_active_(start), last_checked_(start) {}

  bool IsReady(const RunInProgress& run, const channel::Snapshot& snapshot) {
    const Supervisor& supervisor = run.supervisor;
    const Child& server = *run.servers[host_];
    const auto status = std::ranges::find(snapshot.hosts, host_, &channel::HostStatus::host);
    if (status == snapshot.hosts.end() || status->listens || !run.IsUp(server)) return true;
    const Time now = supervisor.Now();
    // A virtual machine's time starts with its command, and there is no telling when that is idle.
    if (status->vm == channel::VmStage::kBooting) start_ = now;
    if (status->vm != channel::VmStage::kNone) return now - start_ >= kLongestStartOfAVm;
    if (std::exchange(calls_, status->calls) != status->calls) last_active_ = now;
    if (now - last_checked_ >= kPauseBetweenBusyChecks) {
      last_checked_ = now;
      if (supervisor.IsBusy(supervisor.FamilyOf(server))) last_active_ = now;
    }
    return now - last_active_ >= kQuietTime || now - start_ >= kLongestStart;
  }

 private:
  size_t host_;
  Time start_;
  Time last_active_;
  Time last_checked_;
  uint64_t calls_ = 0;
};

// Takes one server of a cluster file from waiting for others, through starting, to being ready.
class Startup {
 public:
  Startup(RunInProgress& run, size_t host, Time deadline)
      : run_(run),
        host_(host),
        described_(run.request.cluster->hosts[host]),
        deadline_(deadline),
        command_(described_, host) {}

  bool is_ready() const { return is_ready_; }
  bool is_guessing() const { return !is_ready_ && described_.ready.empty(); }
  // Why it will never be ready; or empty.
  const std::string& failure() const { return failure_; }

  // `snapshot` is needed only while it is guessing.
  void Advance(const std::deque<Startup>& all, const channel::Snapshot& snapshot) {
    const auto is_other_ready = [&](size_t other) { return all[other].is_ready(); };
    if (is_ready_ || !std::ranges::all_of(described_.dependencies, is_other_ready)) return;
    const Time now = run_.supervisor.Now();
    if (const auto down = run_.hosts_down.find(host_); down != run_.hosts_down.end()) {
      // There is no use in waiting for a host that will never come back.
      is_ready_ = !down->second;
      start_.reset();
    } else if (!start_) {
      if (!run_.HasStarted(host_)) StartCommandOf(run_, host_);
      start_ = now;
      had_server_ended_ = false;
      guess_ = ReadinessGuess(host_, now);
    } else if (described_.ready.empty()) {
      is_ready_ = guess_.IsReady(run_, snapshot);
    } else {
      AdvanceCommand(now);
    }
  }

  // For when the run's time is over. Empty unless it is waiting for its own command.
  std::string Lateness() const {
    return start_ && !is_ready_ && !described_.ready.empty() ? FailureWhen("time ran out") : "";
  }

 private:
  void AdvanceCommand(Time now) {
    is_ready_ = command_.has_succeeded();
    if (is_ready_) return;
    if (now >= (run_.request.timeout ? deadline_ : *start_ + kLongestWaitForReady)) {
      failure_ = Lateness();
    } else if (command_.is_running()) {
      return;
    } else if (had_server_ended_) {
      failure_ = FailureWhen("the server had ended");
    } else if (command_.IsDue(now, *start_)) {
      had_server_ended_ = !run_.IsUp(*run_.servers[host_]);
      command_.Try(run_.supervisor);
    }
  }

  std::string FailureWhen(const std::string& event) const {
    return described_.name + " was not ready: " + command_.FailureWhen(event);
  }

  RunInProgress& run_;
  const size_t host_;
  const ClusterHost& described_;
  const Time deadline_;
  ReadyCommand command_;
  ReadinessGuess guess_{0, {}};
  std::optional<Time> start_;
  bool had_server_ended_ = false;  // Before the last try.
  bool is_ready_ = false;
  std::string failure_;
};

// This and the next say why the program is not to start, or are empty.
std::string StartCluster(RunInProgress& run, Time deadline) {
  Supervisor& supervisor = run.supervisor;
  std::deque<Startup> startups;
  for (size_t host = 0; host < run.servers.size(); ++host)
    startups.emplace_back(run, host, deadline);
  while (!supervisor.is_halted() && supervisor.Now() < deadline) {
    const channel::Snapshot snapshot = std::ranges::any_of(startups, &Startup::is_guessing)
                                           ? supervisor.fabric().Inspect(false)
                                           : channel::Snapshot();
    for (Startup& startup : startups) {
      startup.Advance(startups, snapshot);
      if (!startup.failure().empty()) return startup.failure();
    }
    if (std::ranges::all_of(startups, &Startup::is_ready)) return "";
    supervisor.ServeUntil(std::min(deadline, supervisor.Now() + kPauseBetweenLooks),
                          [] { return false; });
  }
  for (const Startup& startup : startups) {
    if (std::string lateness = startup.Lateness(); !lateness.empty()) return lateness;
  }
  return "the servers were still starting when time ran out";
}

std::string TryUntilReady(RunInProgress& run, Time deadline) {
  Supervisor& supervisor = run.supervisor;
  const Request& request = run.request;
  const Time end = request.timeout ? deadline : supervisor.Now() + kLongestWaitForReady;
  ReadyCommand command(Command::InShell(request.ready),
                       {.name = "ready", .host = request.programs_host()});
  bool servers_have_ended = false;
  while (!supervisor.is_halted() && !servers_have_ended && supervisor.Now() < end) {
    servers_have_ended = !request.servers.empty() && supervisor.Processes().empty();
    command.Try(supervisor);
    supervisor.ServeUntil(end, [&] { return !command.is_running(); });
    if (command.is_running()) break;
    if (command.has_succeeded()) return "";
    supervisor.ServeUntil(std::min(end, supervisor.Now() + ReadyCommand::kPauseBetweenTries),
                          [] { return false; });
  }
  return "--ready " +
         command.FailureWhen(servers_have_ended ? "the servers had ended" : "time ran out");
}

void GuessReadiness(RunInProgress& run, Time deadline) {
  Supervisor& supervisor = run.supervisor;
  const Time start = supervisor.Now();
  for (size_t host = 0; host < run.servers.size(); ++host) {
    ReadinessGuess guess(host, start);
    supervisor.ServeUntil(
        deadline, [&] { return guess.IsReady(run, supervisor.fabric().Inspect(false)); },
        kPauseBetweenLooks);
  }
}

// Says why the program is not to start, or is empty.
std::string WhyUnready(RunInProgress& run, Time deadline) {
  Supervisor& supervisor = run.supervisor;
  const Request& request = run.request;
  if (request.cluster) {
    if (std::string why = StartCluster(run, deadline); !why.empty()) return why;
  }
  for (size_t host = 0; host < run.servers.size() && !request.cluster; ++host) {
    if (!run.HasStarted(host)) StartCommandOf(run, host);
  }
  if (!request.ready.empty()) return TryUntilReady(run, deadline);
  if (!request.cluster) GuessReadiness(run, deadline);
  // A server with several listeners may yet refuse to start, which a probe must not hold against
  // it.
  if (!request.probe.empty()) {
    supervisor.ServeUntil(
        std::min(deadline, supervisor.Now() + kQuietTime),
        [&] { return !supervisor.IsBusy(supervisor.Processes()); }, kPauseBetweenLooks);
  }
  return "";
}

}  // namespace

std::string StartAndAwaitServers(RunInProgress& run, Time deadline) {
  const std::string why = WhyUnready(run, deadline);
  if (why.empty() || run.supervisor.interruption() != 0) return "";
  return "the program was not started, because " + why;
}

}  // namespace simverbs::harness
