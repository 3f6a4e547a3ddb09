#include "run.h"

#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "processes.h"
#include "simverbs/errno_names.h"
#include "simverbs/errors.h"

namespace simverbs::tools::runner {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQuietTime = 1s;
// A server that is busy, and has made no call yet, is still starting.
constexpr Duration kLongestStart = 15s;
constexpr Duration kTimeToDie = 1s;
constexpr Duration kLookAgain = 2ms;

class Supervisor {
 public:
  Supervisor(const Request& request, Fabric& fabric, Signals& signals, Launcher launcher)
      : request_(request),
        fabric_(fabric),
        signals_(signals),
        launcher_(std::move(launcher)),
        deadline_(request.timeout ? After(WallTime(), *request.timeout) : kNever) {}

  RunResult Run() {
    const Time start = WallTime();
    StartServers();
    AwaitServers();
    StartProgram();
    ServeUntil(deadline_, [&] { return !program_.running; });
    RunResult result{.timed_out = program_.running, .elapsed = WallTime() - start};
    std::vector<std::string> waits;
    if (result.timed_out) {
      waits = fabric_.Inspect(true).waits;
    } else if (stop_signal_ == 0) {
      const Duration grace =
          program_.end.wait_status == 0 ? request_.grace : request_.grace_after_failure;
      ServeUntil(WallTime() + grace, [&] { return AllHaveLeft(); });
    }
    // What processes do once we have begun to end them is no finding.
    result.crash = ReadCrashNote(launcher_.crash_notes());
    EndTheRest(result.timed_out || request_.is_trial);
    AwaitGuests();

    result.program = program_.end;
    for (const Child& server : servers_) result.servers.push_back(server.end);
    result.fabric = fabric_.Inspect(false);
    result.fabric.waits = std::move(waits);
    if (!result.timed_out && result.program.wait_status == 0 && stop_signal_ == 0 &&
        !request_.check.empty())
      result.check = RunCheck();
    return result;
  }

 private:
  struct Child {
    ProcessEnd end{};
    pid_t pid = -1;
    bool running = false;
  };

  void Start(Child& child, std::vector<std::string> command, std::optional<size_t> host,
             bool is_server) {
    if (host) child.end.host = "host" + std::to_string(*host);
    child.pid = launcher_.Start(std::move(command), host, is_server);
    child.running = child.pid > 0;
    if (child.running) return;
    std::fprintf(stderr, "simverbs-run: cannot start a process: %s\n",
                 DescribeErrno(errno).c_str());
    child.end.wait_status = W_EXITCODE(126, 0);
  }

  void StartServers() {
    for (const std::string& command : request_.servers) {
      Child& server = servers_.emplace_back(Child{{command}});
      Start(server, {"/bin/sh", "-c", command}, servers_.size() - 1, true);
    }
  }

  void StartProgram() {
    for (const std::string& word : request_.command)
      program_.end.command += (program_.end.command.empty() ? "" : " ") + word;
    if (stop_signal_ != 0) {
      program_.end.wait_status = W_EXITCODE(0, stop_signal_);
      return;
    }
    Start(program_, request_.command,
          servers_.empty() ? std::nullopt : std::optional(servers_.size()), false);
  }

  // It takes the program's place, and has as much time as the run had.
  ProcessEnd RunCheck() {
    program_ = {{request_.check}};
    deadline_ = request_.timeout ? After(WallTime(), *request_.timeout) : kNever;
    Start(program_, {"/bin/sh", "-c", request_.check}, std::nullopt, false);
    ServeUntil(deadline_, [&] { return !program_.running; });
    if (program_.running) EndTheRest(true);
    return program_.end;
  }

  bool IsBusy(const Child& server) const {
    const auto its_own = [&](const Descendant& process) {
      return process.busy && process.group == server.pid;
    };
    return std::ranges::any_of(LiveDescendants(), its_own);
  }

  // Until each listens, has ended, or has made no call for a while.
  void AwaitServers() {
    const Time start = WallTime();
    for (size_t host = 0; host < servers_.size(); ++host) {
      uint64_t calls = 0;
      Time last_call = start;
      const auto is_ready = [&] {
        const wire::Snapshot snapshot = fabric_.Inspect(false);
        if (stop_signal_ != 0 || host >= snapshot.hosts.size() || snapshot.hosts[host].listens)
          return true;
        if (!servers_[host].running && kill(-servers_[host].pid, 0) != 0) return true;
        if (std::exchange(calls, snapshot.hosts[host].calls) != snapshot.hosts[host].calls)
          last_call = WallTime();
        if (WallTime() - start >= kLongestStart) return true;
        return WallTime() - last_call >= kQuietTime && (calls != 0 || !IsBusy(servers_[host]));
      };
      ServeUntil(deadline_, is_ready, kLookAgain);
    }
  }

  bool AllHaveLeft() {
    return std::ranges::none_of(servers_, &Child::running) &&
           fabric_.Inspect(false).own_processes == 0;
  }

  // Ends the servers, and after a timeout every descendant. What they then leave behind is no leak.
  void EndTheRest(bool all) {
    const auto is_doomed = [&](const Descendant& process) {
      return process.pid != signals_.witness() &&
             (all || std::ranges::count(servers_, process.group, &Child::pid) != 0);
    };
    const auto none_left = [&] { return std::ranges::none_of(LiveDescendants(), is_doomed); };
    if ((!all && servers_.empty()) || none_left()) return;
    fabric_.ForgiveLeaks();
    for (Child& server : servers_) server.end.ended_by_us = server.running;
    program_.end.ended_by_us = program_.running;
    for (const int number : {request_.is_trial ? SIGKILL : SIGTERM, SIGKILL}) {
      for (const Descendant& process : LiveDescendants()) {
        if (is_doomed(process)) kill(process.pid, number);
      }
      for (const Time end = WallTime() + kTimeToDie; !none_left() && WallTime() < end;)
        Serve(10 * kLookAgain);
    }
    Reap();
  }

  void AwaitGuests() {
    fabric_.Serve({});
    if (!fabric_.has_guests() || stop_signal_ != 0) return;
    if (isatty(STDERR_FILENO) != 0)
      std::fputs("simverbs-run: serving the fabric until its other commands end\n", stderr);
    ServeUntil(deadline_, [&] { return !fabric_.has_guests() || stop_signal_ != 0; });
  }

  // `done` is looked at after each signal and each process that leaves the fabric, and every
  // `period`.
  template <typename Done>
  void ServeUntil(Time deadline, Done done, Duration period = kNever) {
    // A signal can bring the run's own deadline forward.
    while (!done() && WallTime() < std::min(deadline, deadline_))
      Serve(std::min(std::min(deadline, deadline_) - WallTime(), period));
  }

  void Serve(Duration time) {
    fabric_.Serve(time);
    while (const std::optional<Signals::Signal> signal = signals_.Take()) OnSignal(*signal);
    Reap();
  }

  // The program decides what a signal means, for as long as there is one.
  void OnSignal(const Signals::Signal& signal) {
    if (request_.is_trial) {
      stop_signal_ = signal.number;
      deadline_ = WallTime();
    } else if (program_.running) {
      if (!signal.went_to_group) kill(program_.pid, signal.number);
    } else if (signal.number != SIGUSR1 && signal.number != SIGUSR2) {
      stop_signal_ = signal.number;
    }
  }

  void Reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto server = std::ranges::find(servers_, pid, &Child::pid);
      if (server == servers_.end() && pid != program_.pid) continue;
      Child& child = server != servers_.end() ? *server : program_;
      child.running = false;
      child.end.wait_status = status;
    }
  }

  const Request& request_;
  Fabric& fabric_;
  Signals& signals_;
  const Launcher launcher_;
  Time deadline_;
  std::vector<Child> servers_;
  Child program_;
  int stop_signal_ = 0;
};

}  // namespace

absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings) {
  Signals signals;
  std::unique_ptr<Fabric> fabric;
  SIMVERBS_ASSIGN_OR_RETURN(fabric, Fabric::Open(request, settings, signals.fd()));
  absl::StatusOr<Launcher> launcher = Launcher::For(*fabric, signals, request);
  if (!launcher.ok()) return launcher.status();
  return Supervisor(request, *fabric, signals, *std::move(launcher)).Run();
}

}  // namespace simverbs::tools::runner
