// Starts the processes of one run, serves their fabric while it waits for them, reaps them, and
// takes signals in their stead.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "processes/processes.h"
#include "run/run.h"

namespace simverbs::harness {

// A process that we have started. It and all its descendants are a family.
struct Child {
  ProcessEnd end{};
  pid_t pid = -1;
  bool is_running = false;
  uint32_t family = 0;
  std::optional<size_t> host{};
  // If it exits 0 and leaves a daemon behind, `end` becomes that of the last of its family.
  bool is_server = false;
  // A shell dies of our SIGTERM at once, so the statuses of these children of it count in its
  // place.
  std::vector<pid_t> commands_at_sigterm{};
};

// Virtual time can stand still, or crawl, so a deterministic run has these behind it.
struct RealLimits {
  Duration stall = kNever;  // For which virtual time may stand still.
  Duration total = kNever;
};

class Supervisor {
 public:
  Supervisor(const Request& request, Fabric& fabric, Signals& signals, const Janitor& janitor,
             CrashLog& crash_log, Launcher launcher);

  Fabric& fabric() const { return fabric_; }
  // Null on the wall clock.
  server::DeterministicRun* deterministic() const { return fabric_.deterministic(); }
  Time Now() const { return fabric_.Now(); }
  bool IsDeadlocked() const;

  // The result lasts as long as this does. `shown` is what reports are to call the command.
  Child& Start(const std::string& shown, std::vector<std::string> command,
               const Launcher::Placement& placement);
  Child& StartInShell(const std::string& command, const Launcher::Placement& placement);
  // While it runs, it decides what a signal means. At other times a signal interrupts the run.
  void PassSignalsTo(const Child& child) { foreground_ = &child; }

  // `handler` is called while the fabric is served, and must not serve it.
  void OnHostEvents(std::function<void(const server::HostEvent&)> handler) {
    on_host_event_ = std::move(handler);
  }
  // Sends SIGKILL to each process on that host, as a fault does.
  void KillHost(size_t host);

  // The user's live processes, in an order that a deterministic run repeats.
  std::vector<Process> Processes() const;
  std::vector<Process> FamilyOf(const Child& child) const;
  // Whether one of them has something to do, other than wait.
  bool IsBusy(const std::vector<Process>& processes) const;
  void Kill(const Process& process, int signal);
  // "gzip (pid 812)".
  std::string NameOf(const Process& process) const;

  // Serves the fabric until `done`, which is looked at whenever a child has ended and every
  // `period`. It gives up at `deadline`, and once the run is halted.
  void ServeUntil(Time deadline, const std::function<bool()>& done, Duration period = kNever);

  // An interruption halts the run, and so does a real limit.
  bool is_halted() const { return has_new_interruption_ || !exceeded_limit_.empty(); }
  // "virtual time stood still for 12s of real time"; empty unless a real limit has halted it.
  const std::string& exceeded_limit() const { return exceeded_limit_; }
  // Lets a run that is halted go on. The limits count from now.
  void Resume(RealLimits limits);

  // The signal that has interrupted the run; or 0.
  int interruption() const { return interruption_; }
  // The last signal that asked for the end, whether it was passed on or not; or 0.
  int request_to_end() const { return request_to_end_; }

 private:
  void AwaitNews(Time end);
  void CheckRealLimits();
  bool TakeNews();
  bool Reap();
  bool SpeaksFor(const Child& server, pid_t orphan, int wait_status) const;
  void NoteEnd(Child& child, pid_t pid, int wait_status) const;
  bool HasATestSentSigkill(pid_t pid) const;
  void OnSignal(const Signals::Signal& signal);
  void Interrupt();
  bool IsPaused(const Child& child) const;
  void PassOn(const Signals::Signal& signal);
  int ShownPid(pid_t pid) const;

  const Request& request_;
  Fabric& fabric_;
  server::ProcessControl& control_;
  Signals& signals_;
  const Janitor& janitor_;
  CrashLog& crash_log_;
  const Launcher launcher_;
  std::deque<Child> children_;  // By family.
  const Child* foreground_ = nullptr;
  std::function<void(const server::HostEvent&)> on_host_event_;
  // Reading /proc is slow, and once it has shown no process, only Start can make one.
  mutable bool has_no_process_ = true;

  RealLimits limits_;
  Duration resumed_at_{};  // These two are by ProcessControl::real_time.
  Duration last_progress_{};
  Time time_at_last_progress_{};
  std::string exceeded_limit_;

  int interruption_ = 0;
  int request_to_end_ = 0;
  bool has_new_interruption_ = false;
};

}  // namespace simverbs::harness
