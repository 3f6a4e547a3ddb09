#include "run.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "processes.h"
#include "simverbs/errno_names.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::runner {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQuietTime = 1s;
// A server that makes calls, or runs, or waits for a processor, is still starting for this long.
constexpr Duration kLongestStart = 15s;
constexpr Duration kPauseBetweenBusyChecks = 100ms;
constexpr Duration kTimeToDie = 1s;
constexpr Duration kLookAgain = 2ms;
constexpr Duration kLongestWaitForReady = 60s;
constexpr Duration kPauseBetweenTries = 20ms;

std::string LastLineOf(const std::string& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line.substr(0, 200);
  }
  return last;
}

class Supervisor {
 public:
  Supervisor(const Request& request, Fabric& fabric, Signals& signals, const Janitor& janitor,
             CrashLog& crash_log, Launcher launcher)
      : request_(request),
        fabric_(fabric),
        signals_(signals),
        janitor_(janitor),
        crash_log_(crash_log),
        launcher_(std::move(launcher)),
        deterministic_(fabric.deterministic()) {}

  RunResult Run() {
    const Time start = fabric_.Now();
    RunResult result;
    SetDeadline();
    StartServers();
    if (request_.ready.empty()) {
      AwaitServers();
    } else {
      result.unready = AwaitReady();
    }
    StartProgram(result.unready.empty());
    AwaitProgram();
    result.timed_out = program_.running || (!result.unready.empty() && !HasTimeUntil(deadline_));
    result.elapsed = fabric_.Now() - start;
    std::vector<std::string> waits;
    if (result.timed_out) {
      waits = fabric_.Inspect(true).waits;
      if (deterministic_ != nullptr) DescribeHang(result);
    }
    const std::optional<wire::Snapshot> before_probe = Probe(result);
    if (!result.timed_out && stop_signal_ == 0 && result.unready.empty()) {
      const Duration grace =
          program_.end.wait_status == 0 ? request_.grace : request_.grace_after_failure;
      ServeUntil(fabric_.Now() + grace, [&] { return AllHaveLeft(); });
      result.lingering = LingeringHost();
      if (!result.lingering.empty()) {
        waits = fabric_.Inspect(true).waits;
        if (deterministic_ != nullptr) DescribeThreads(result);
      }
    }
    // What processes do once we have begun to end them is no finding.
    result.crashes = CrashesSoFar();
    // Those of a deterministic run could not go on without us.
    EndTheRest(result.timed_out || probe_.running || request_.is_trial || was_asked_to_end_ ||
               !result.unready.empty() || deterministic_ != nullptr);
    AwaitGuests();

    result.program = program_.end;
    for (const Child& server : servers_) result.servers.push_back(server.end);
    result.fabric = fabric_.Inspect(false);
    result.fabric.waits = std::move(waits);
    if (before_probe) {
      result.probe = probe_.end;
      // The probe's work is not the program's.
      result.fabric.events = before_probe->events;
      result.fabric.bytes_placed = before_probe->bytes_placed;
      result.fabric.data_packets = before_probe->data_packets;
      if (result.fabric.waits.empty()) result.fabric.waits = before_probe->waits;
    }
    if (!result.timed_out && result.program.wait_status == 0 && stop_signal_ == 0 &&
        !request_.check.empty())
      result.check = RunCheck();
    if (deterministic_ != nullptr) result.repeatability = deterministic_->Summarise();
    return result;
  }

 private:
  struct Child {
    ProcessEnd end{};
    pid_t pid = -1;
    bool running = false;
  };

  void SetDeadline() {
    if (!request_.timeout) return;
    deadline_ = After(fabric_.Now(), *request_.timeout);
    if (deterministic_ != nullptr) LimitRealTime(RealLimitBehind(*request_.timeout));
  }

  void LimitRealTime(Duration from_now) {
    real_deadline_ = After(deterministic_->real_time(), from_now);
    deterministic_->LimitRealTime(real_deadline_);
  }

  bool HasTimeUntil(Time deadline) const {
    return fabric_.Now() < deadline &&
           (deterministic_ == nullptr || deterministic_->real_time() < real_deadline_);
  }

  bool IsDeadlocked() const { return deterministic_ != nullptr && deterministic_->is_deadlocked(); }

  void AwaitProgram() {
    ServeUntil(deadline_, [&] { return !program_.running || IsDeadlocked(); });
  }

  void DescribeThreads(RunResult& result) const {
    result.stuck_in = deterministic_->FunctionsOfThreads();
    if (request_.settings.explains) result.threads = deterministic_->DescribeThreads();
  }

  void DescribeHang(RunResult& result) {
    result.deadlocked = IsDeadlocked() && program_.running;
    result.ran_out_of_real_time = !HasTimeUntil(kNever);
    DescribeThreads(result);
    if (result.ran_out_of_real_time)
      deterministic_->AddEscape("the run was ended by the wall clock");
  }

  void Kill(pid_t pid, int number) const {
    if (deterministic_ != nullptr) return deterministic_->Signal(pid, number);
    kill(pid, number);
  }

  void Start(Child& child, std::vector<std::string> command, const Launcher::Placement& placement) {
    if (placement.host) child.end.host = "host" + std::to_string(*placement.host);
    child.pid = launcher_.Start(std::move(command), placement);
    child.running = child.pid > 0;
    if (child.running) return;
    std::fprintf(stderr, "simverbs-run: cannot start a process: %s\n",
                 DescribeErrno(errno).c_str());
    child.end.wait_status = W_EXITCODE(126, 0);
  }

  void StartServers() {
    for (const std::string& command : request_.servers) {
      Child& server = servers_.emplace_back(Child{{command}});
      Start(server, {"/bin/sh", "-c", command},
            {.name = "server" + std::to_string(servers_.size() - 1),
             .host = servers_.size() - 1,
             .in_background = true,
             .output = request_.server_output});
    }
  }

  std::optional<size_t> ProgramsHost() const {
    return servers_.empty() ? std::nullopt : std::optional(servers_.size());
  }

  void StartProgram(bool is_ready) {
    for (const std::string& word : request_.command)
      program_.end.command += (program_.end.command.empty() ? "" : " ") + word;
    if (stop_signal_ != 0) {
      program_.end.wait_status = W_EXITCODE(0, stop_signal_);
    } else if (!is_ready) {
      program_.end.wait_status = W_EXITCODE(kFailed, 0);
    } else {
      Start(program_, request_.command, {.name = "program", .host = ProgramsHost()});
    }
  }

  // Runs the command of --probe, unless it could show nothing. Gives the fabric as it was before,
  // but with the waits of a probe that hung.
  std::optional<wire::Snapshot> Probe(RunResult& result) {
    if (request_.probe.empty() || stop_signal_ != 0 || was_asked_to_end_ || !result.unready.empty())
      return std::nullopt;
    wire::Snapshot before = fabric_.Inspect(false);
    if (before.has_dead_device || (result.timed_out && request_.Judges(program_.end.host)))
      return std::nullopt;
    SetDeadline();
    program_.end.ended_by_us = program_.running;
    for (const Process& process : UsersProcesses()) {
      if (result.timed_out && process.group == getpgrp()) Kill(process.pid, SIGKILL);
    }
    fabric_.EndFaults();
    const Time start = fabric_.Now();
    probe_ = {{request_.probe}};
    Start(probe_, {"/bin/sh", "-c", request_.probe}, {.name = "probe", .host = ProgramsHost()});
    ServeUntil(deadline_, [&] { return !probe_.running || IsDeadlocked() || stop_signal_ != 0; });
    result.probe_time = fabric_.Now() - start;
    probe_.end.ended_by_us = probe_.running;
    if (probe_.running) before.waits = fabric_.Inspect(true).waits;
    if (probe_.running && deterministic_ != nullptr) DescribeThreads(result);
    return before;
  }

  // It takes the program's place, and has as much time as the run had.
  ProcessEnd RunCheck() {
    program_ = {{request_.check}};
    SetDeadline();
    Start(program_, {"/bin/sh", "-c", request_.check}, {.name = "check"});
    AwaitProgram();
    if (program_.running || was_asked_to_end_ || deterministic_ != nullptr) EndTheRest(true);
    return program_.end;
  }

  // Our descendants, less our own helpers.
  std::vector<Process> UsersProcesses() const {
    std::vector<Process> processes = LiveDescendants();
    std::erase_if(processes, [&](const Process& process) {
      return process.pid == signals_.witness() || process.pid == janitor_.pid();
    });
    if (deterministic_ != nullptr)
      std::ranges::sort(processes, {},
                        [&](const Process& each) { return deterministic_->IdOf(each.pid); });
    return processes;
  }

  // Tries the command of --ready until it succeeds. If it never does, this says so.
  std::string AwaitReady() {
    const Time end = request_.timeout ? deadline_ : fabric_.Now() + kLongestWaitForReady;
    const std::string output_path = fabric_.scratch() + ".ready";
    const auto is_stopped = [&] { return stop_signal_ != 0; };
    std::string said;
    bool servers_have_ended = false;
    while (!is_stopped() && !servers_have_ended && HasTimeUntil(end)) {
      servers_have_ended = !servers_.empty() && UsersProcesses().empty();
      const int output = open(output_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
      Start(ready_, {"/bin/sh", "-c", request_.ready},
            {.name = "ready", .host = ProgramsHost(), .in_background = true, .output = output});
      close(output);
      ServeUntil(end, [&] { return !ready_.running || is_stopped(); });
      if (ready_.running) break;
      if (ready_.end.wait_status == 0) return "";
      said = LastLineOf(output_path);
      ServeUntil(std::min(end, fabric_.Now() + kPauseBetweenTries), is_stopped);
    }
    if (is_stopped()) return "";
    return "the program was not started, because --ready " + Quote(request_.ready) +
           " had not succeeded when " +
           (servers_have_ended ? "the servers had ended" : "time ran out") +
           (said.empty() ? "" : "; it said: " + EscapeBytes(said));
  }

  bool IsBusy(const Child& server) const {
    if (deterministic_ != nullptr) return deterministic_->IsBusy(server.pid);
    const auto its_own = [&](const Process& process) {
      return process.busy && process.group == server.pid;
    };
    return std::ranges::any_of(LiveDescendants(), its_own);
  }

  // Until each listens, has ended, or has been idle for a while.
  void AwaitServers() {
    const Time start = fabric_.Now();
    for (size_t host = 0; host < servers_.size(); ++host) {
      uint64_t calls = 0;
      Time last_active = start;
      Time last_checked = start;
      const auto is_ready = [&] {
        const wire::Snapshot snapshot = fabric_.Inspect(false);
        const auto status = std::ranges::find(snapshot.hosts, host, &wire::HostStatus::host);
        if (stop_signal_ != 0 || status == snapshot.hosts.end() || status->listens) return true;
        if (!servers_[host].running && kill(-servers_[host].pid, 0) != 0) return true;
        const Time now = fabric_.Now();
        if (std::exchange(calls, status->calls) != status->calls) last_active = now;
        if (now - last_checked >= kPauseBetweenBusyChecks) {
          last_checked = now;
          if (IsBusy(servers_[host])) last_active = now;
        }
        return now - last_active >= kQuietTime || now - start >= kLongestStart;
      };
      ServeUntil(deadline_, is_ready, kLookAgain);
    }
  }

  std::string LingeringHost() const {
    if (!request_.awaits_servers || program_.end.wait_status != 0) return "";
    const auto server = std::ranges::find_if(servers_, [&](const Child& each) {
      return each.running && request_.Judges(each.end.host);
    });
    return server != servers_.end() ? server->end.host : "";
  }

  bool AllHaveLeft() {
    return std::ranges::none_of(servers_, &Child::running) &&
           fabric_.Inspect(false).own_processes == 0;
  }

  std::vector<Crash> CrashesSoFar() {
    std::vector<int> exit_statuses;
    const auto add_status = [&](const Child& child) {
      // A signal that we passed on is no crash.
      if (WIFEXITED(child.end.wait_status) && !was_asked_to_end_)
        exit_statuses.push_back(WEXITSTATUS(child.end.wait_status));
    };
    add_status(program_);
    std::ranges::for_each(servers_, add_status);
    return crash_log_.Crashes(fabric_.Inspect(false).device_users, exit_statuses);
  }

  // Ends the servers, or `all` descendants. What they then leave behind is no leak.
  void EndTheRest(bool all) {
    const auto is_doomed = [&](const Process& process) {
      return all || std::ranges::count(servers_, process.group, &Child::pid) != 0;
    };
    const auto none_left = [&] { return std::ranges::none_of(UsersProcesses(), is_doomed); };
    if ((!all && servers_.empty()) || none_left()) return;
    fabric_.ForgiveLeaks();
    for (Child& server : servers_) server.end.ended_by_us = server.running;
    if (program_.running) program_.end.ended_by_us = true;
    for (const int number : {request_.is_trial ? SIGKILL : SIGTERM, SIGKILL}) {
      if (deterministic_ != nullptr) LimitRealTime(RealLimitBehind(kTimeToDie));
      for (const Process& process : UsersProcesses()) {
        if (is_doomed(process)) Kill(process.pid, number);
      }
      for (const Time end = fabric_.Now() + kTimeToDie; !none_left() && HasTimeUntil(end);)
        Serve(10 * kLookAgain);
    }
    if (deterministic_ != nullptr) LimitRealTime(kNever);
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
    while (!done() && HasTimeUntil(std::min(deadline, deadline_)))
      Serve(std::min(std::min(deadline, deadline_) - fabric_.Now(), period));
  }

  void Serve(Duration time) {
    fabric_.Serve(time);
    while (const std::optional<Signals::Signal> signal = signals_.Take()) OnSignal(*signal);
    Reap();
  }

  // The program decides what a signal means, for as long as there is one.
  void OnSignal(const Signals::Signal& signal) {
    was_asked_to_end_ |= signal.asks_to_end();
    if (deterministic_ != nullptr) {
      deterministic_->AddEscape(SignalName(signal.number) + " came from outside the run");
      deterministic_->Signal(-getpgrp(), 0);
    }
    if (request_.is_trial) {
      stop_signal_ = signal.number;
      deadline_ = fabric_.Now();
    } else if (program_.running) {
      if (!signal.went_to_group) PassOn(signal);
    } else if (signal.asks_to_end()) {
      stop_signal_ = signal.number;
    }
  }

  // A shell passes no signal to the command that it waits for. So one that asks for the end goes to
  // all that a terminal would send it to.
  void PassOn(const Signals::Signal& signal) const {
    const std::vector<Process> processes = UsersProcesses();
    Kill(program_.pid, signal.number);
    if (!signal.asks_to_end()) return;
    for (const Process& process : processes) {
      if (process.pid != program_.pid && process.group == getpgrp())
        Kill(process.pid, signal.number);
    }
  }

  Child* ChildWith(pid_t pid) {
    if (pid == program_.pid) return &program_;
    if (pid == ready_.pid) return &ready_;
    if (pid == probe_.pid) return &probe_;
    const auto server = std::ranges::find(servers_, pid, &Child::pid);
    return server != servers_.end() ? &*server : nullptr;
  }

  void Reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (Child* child = ChildWith(pid)) {
        child->running = false;
        child->end.wait_status = status;
      } else if (WIFSIGNALED(status)) {
        crash_log_.NoteOrphansDeath(deterministic_ != nullptr ? deterministic_->IdOf(pid) : pid,
                                    WTERMSIG(status));
      }
    }
  }

  const Request& request_;
  Fabric& fabric_;
  Signals& signals_;
  const Janitor& janitor_;
  CrashLog& crash_log_;
  const Launcher launcher_;
  server::DeterministicRun* const deterministic_;
  Time deadline_ = kNever;
  Duration real_deadline_ = kNever;  // By DeterministicRun::real_time.
  std::vector<Child> servers_;
  Child program_;
  Child ready_;  // The command of --ready.
  Child probe_;
  bool was_asked_to_end_ = false;
  int stop_signal_ = 0;  // One that asked for it while there was no program to pass it to.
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
  return Supervisor(request, *fabric, signals, janitor, crash_log, *std::move(launcher)).Run();
}

}  // namespace simverbs::tools::runner
