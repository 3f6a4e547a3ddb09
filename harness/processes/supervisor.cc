#include "processes/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <set>
#include <utility>

#include "simverbs/errno_names.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::harness {

Supervisor::Supervisor(const Request& request, Fabric& fabric, Signals& signals,
                       const Janitor& janitor, CrashLog& crash_log, Launcher launcher)
    : request_(request),
      fabric_(fabric),
      control_(fabric.control()),
      signals_(signals),
      janitor_(janitor),
      crash_log_(crash_log),
      launcher_(std::move(launcher)) {}

bool Supervisor::IsDeadlocked() const { return control_.is_deadlocked(); }

Child& Supervisor::Start(const std::string& shown, std::vector<std::string> command,
                         const Launcher::Placement& placement) {
  const auto family = static_cast<uint32_t>(children_.size());
  Child& child =
      children_.emplace_back(Child{.end = {shown}, .family = family, .host = placement.host});
  if (placement.host) child.end.host = request_.settings.NameOfHost(*placement.host);
  child.pid = launcher_.Start(std::move(command), placement, family);
  child.is_running = child.pid > 0;
  has_no_process_ = false;
  if (!child.is_running) {
    std::fprintf(stderr, "simverbs-run: cannot start a process: %s\n",
                 DescribeErrno(errno).c_str());
    child.end.wait_status = W_EXITCODE(kCannotRun, 0);
  }
  return child;
}

Child& Supervisor::StartInShell(const std::string& command, const Launcher::Placement& placement) {
  return Start(command, {"/bin/sh", "-c", command}, placement);
}

int Supervisor::ShownPid(pid_t pid) const { return control_.IdOf(pid); }

std::vector<Process> Supervisor::Processes() const {
  if (has_no_process_) return {};
  std::vector<Process> processes = LiveDescendants();
  std::erase_if(processes, [&](const Process& process) {
    return process.pid == signals_.witness() || process.pid == janitor_.pid();
  });
  // On the wall clock a process may fork and end while /proc is being read.
  has_no_process_ = processes.empty() && deterministic() != nullptr;
  for (Process& process : processes) {
    // A child may not yet have had the time to mark itself.
    const auto child = std::ranges::find_if(
        children_, [&](const Child& each) { return each.is_running && each.pid == process.pid; });
    process.family = child != children_.end() ? child->family : janitor_.FamilyOf(process.pid);
  }
  std::ranges::sort(processes, {}, [&](const Process& each) { return ShownPid(each.pid); });
  return processes;
}

std::vector<Process> Supervisor::FamilyOf(const Child& child) const {
  std::vector<Process> processes = Processes();
  std::erase_if(processes, [&](const Process& each) { return each.family != child.family; });
  return processes;
}

bool Supervisor::IsBusy(const std::vector<Process>& processes) const {
  if (deterministic() == nullptr) return std::ranges::any_of(processes, &Process::busy);
  std::set<pid_t> groups;
  for (const Process& process : processes) groups.insert(process.group);
  return std::ranges::any_of(groups, [&](pid_t group) { return deterministic()->IsBusy(group); });
}

void Supervisor::Kill(const Process& process, int signal) { control_.Signal(process.pid, signal); }

void Supervisor::KillHost(size_t host) {
  for (Child& child : children_) {
    const bool is_up = child.is_running || (child.is_server && !FamilyOf(child).empty());
    if (child.host != host || !is_up || child.end.failed()) continue;
    child.end.was_struck = true;
    // A request to end that was passed to it must not be lost with it.
    if (&child == foreground_ && request_to_end_ != 0) Interrupt();
  }
  // On the wall clock a process may fork meanwhile, so this repeats until none is new.
  std::set<pid_t> killed;
  for (size_t before = SIZE_MAX; std::exchange(before, killed.size()) != killed.size();) {
    std::map<pid_t, sim::NodeIndex> hosts = fabric_.HostsOfProcesses();
    for (const Process& process : Processes()) {
      if (process.family && *process.family < children_.size() && children_[*process.family].host)
        hosts.emplace(process.pid, *children_[*process.family].host);
    }
    std::vector<pid_t> doomed;
    for (const auto& [pid, its_host] : hosts) {
      if (its_host == host && killed.insert(pid).second) doomed.push_back(pid);
    }
    std::ranges::sort(doomed, {}, [&](pid_t pid) { return ShownPid(pid); });
    for (const pid_t pid : doomed) control_.Signal(pid, SIGKILL);
  }
  // The host may be about to start again, and must find its ports free.
  const auto is_dying = [&](const Process& process) { return killed.contains(process.pid); };
  const Time give_up = WallTime() + std::chrono::seconds(10);
  while (std::ranges::any_of(Processes(), is_dying) && WallTime() < give_up) usleep(1000);
}

std::string Supervisor::NameOf(const Process& process) const {
  return EscapeBytes(process.name) + Format(" (pid %d)", ShownPid(process.pid));
}

void Supervisor::Resume(RealLimits limits) {
  limits_ = limits;
  exceeded_limit_.clear();
  has_new_interruption_ = false;
  resumed_at_ = last_progress_ = control_.real_time();
}

void Supervisor::ServeUntil(Time deadline, const std::function<bool()>& done, Duration period) {
  TakeNews();
  while (!done() && !is_halted() && Now() < deadline)
    AwaitNews(std::min(deadline, After(Now(), period)));
  // What `done` has seen in /proc may be an end that we have not yet been told of.
  fabric_.Serve({});
  TakeNews();
}

// A deterministic fabric also returns so that we can look at the real limits. The caller must not
// hear of that, or what it does next would depend on the speed of the machine.
void Supervisor::AwaitNews(Time end) {
  constexpr Duration kTimeBetweenChecks = std::chrono::milliseconds(500);
  while (true) {
    control_.LimitRealTime(control_.real_time() + kTimeBetweenChecks);
    fabric_.Serve(end == kNever ? kNever : end - Now());
    const bool has_news = TakeNews();
    if (deterministic() == nullptr) return;
    CheckRealLimits();
    if (has_news || is_halted() || IsDeadlocked() || Now() >= end) return;
  }
}

void Supervisor::CheckRealLimits() {
  const Duration now = control_.real_time();
  if (std::exchange(time_at_last_progress_, Now()) != Now()) last_progress_ = now;
  if (now - last_progress_ >= limits_.stall) {
    exceeded_limit_ =
        "virtual time stood still for " + FormatDuration(limits_.stall) + " of real time";
  } else if (now - resumed_at_ >= limits_.total) {
    exceeded_limit_ = "it took many times the real time of the run without faults";
  }
  if (!exceeded_limit_.empty()) deterministic()->AddEscape("the run was ended by the wall clock");
}

// False if no signal has come, no child has ended, and no fault has struck a host.
bool Supervisor::TakeNews() {
  if (HostLogs* logs = launcher_.logs()) logs->CatchUp();
  bool has_news = false;
  while (const std::optional<Signals::Signal> signal = signals_.Take()) {
    OnSignal(*signal);
    has_news = true;
  }
  while (Reap()) has_news = true;
  for (const server::HostEvent& event : fabric_.TakeHostEvents()) {
    on_host_event_(event);
    while (Reap()) continue;
    has_news = true;
  }
  return has_news;
}

// False if no child has ended.
bool Supervisor::Reap() {
  siginfo_t ended{};
  if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return false;
  const pid_t pid = ended.si_pid;
  const std::optional<uint32_t> family = janitor_.FamilyOf(pid);
  int status = 0;
  waitpid(pid, &status, 0);
  const auto child = std::ranges::find_if(
      children_, [&](const Child& each) { return each.is_running && each.pid == pid; });
  if (child != children_.end()) {
    NoteEnd(*child, pid, status);
    return true;
  }
  if (WIFSIGNALED(status)) crash_log_.NoteOrphansDeath(ShownPid(pid), WTERMSIG(status));
  if (family && *family < children_.size() && SpeaksFor(children_[*family], pid, status))
    NoteEnd(children_[*family], pid, status);
  return true;
}

// Whether the end of an orphan of its family is to count as that of the server.
bool Supervisor::SpeaksFor(const Child& server, pid_t orphan, int wait_status) const {
  if (!server.is_server || server.is_running) return false;
  if (server.end.wait_status == 0) return FamilyOf(server).empty();
  return server.end.wait_status == W_EXITCODE(0, SIGTERM) && WIFEXITED(wait_status) &&
         WEXITSTATUS(wait_status) != 0 &&
         std::ranges::count(server.commands_at_sigterm, orphan) != 0;
}

void Supervisor::NoteEnd(Child& child, pid_t pid, int wait_status) const {
  child.is_running = false;
  child.end.wait_status = wait_status;
  // A shell passes its command's death on as a status.
  const int signal =
      WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128;
  child.end.was_stopped =
      child.is_server &&
      (signal == SIGTERM || signal == SIGINT ||
       (signal == SIGKILL && HasATestSentSigkill(WIFSIGNALED(wait_status) ? ShownPid(pid) : 0)));
}

// Only a test's SIGKILL is meant: the kernel sends one too when memory runs out. `pid` is 0 if it
// is not known which process got it, as behind a shell.
bool Supervisor::HasATestSentSigkill(pid_t pid) const {
  return std::ranges::any_of(crash_log_.Kills(), [&](const KillNote& kill) {
    return kill.signal == SIGKILL && !request_.IsServersHost(kill.senders_host) &&
           (pid == 0 || kill.target == pid);
  });
}

void Supervisor::OnSignal(const Signals::Signal& signal) {
  if (signal.asks_to_end()) request_to_end_ = signal.number;
  control_.NoteOutsideSignal(SignalName(signal.number));
  if (!request_.is_trial && foreground_ != nullptr && foreground_->is_running) {
    if (!signal.went_to_group) PassOn(signal);
    if (!IsPaused(*foreground_)) return;
  }
  if (signal.asks_to_end()) Interrupt();
}

void Supervisor::Interrupt() {
  interruption_ = request_to_end_;
  has_new_interruption_ = true;
}

// It then cannot answer a signal.
bool Supervisor::IsPaused(const Child& child) const {
  if (deterministic() == nullptr) return false;
  return std::ranges::any_of(fabric_.Inspect(false).outages, [&](const channel::Outage& outage) {
    return outage.effect == sim::Effect::kPause && !outage.until && outage.host == child.end.host;
  });
}

// A shell passes no signal to the command that it waits for. So one that asks for the end goes to
// all that a terminal would send it to.
void Supervisor::PassOn(const Signals::Signal& signal) {
  for (const Process& process : Processes()) {
    if (process.pid == foreground_->pid || (signal.asks_to_end() && process.group == getpgrp()))
      Kill(process, signal.number);
  }
}

}  // namespace simverbs::harness
