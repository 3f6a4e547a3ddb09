// A fabric whose processes take turns in virtual time. It is the part that acts: it hands out the
// turns that the Scheduler chooses, and runs the Core's events in between. While a thread has the
// turn it listens to nothing else, so how fast that thread is cannot matter.
//
// A thread that cannot be controlled is detached: it runs beside the others until its next request,
// and virtual time then goes no faster than the wall clock.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "deterministic/escapes.h"
#include "deterministic/late_adapters.h"
#include "deterministic/modelled_files.h"
#include "deterministic/outages.h"
#include "deterministic/process_table.h"
#include "deterministic/shared_turns.h"
#include "deterministic/thread_preemptions.h"
#include "deterministic/watched_waits.h"
#include "simverbs/observe/trace.h"
#include "socket_server.h"

namespace simverbs::server {

class DeterministicServer final : public SocketServer, public DeterministicRun {
 public:
  DeterministicServer(const Settings& settings, Claims claims, bool has_fixed_addresses);
  bool ok() const {
    return is_ready() && turns_.ok() && turn_poller_.valid() && files_.placeholders().ok();
  }

  // The descriptor is not looked at: Serve returns within a tick of any signal but SIGCHLD.
  void Watch(int /*fd*/) override {}
  DeterministicRun* deterministic() override { return this; }
  Time Now() const override { return scheduler_.now(); }
  void Serve(Duration time) override;
  channel::Snapshot Inspect(bool with_waits) override;
  channel::Holdings Holdings() const override;
  // Where in a turn the processes end must not depend on the wall clock.
  std::vector<HostEvent> TakeHostEvents() override;
  std::map<pid_t, sim::NodeIndex> HostsOfProcesses() const override;

  pid_t Fork(const std::string& name) override;
  void BeforeExec(const std::string& program) override;
  void NoteFailedExec() override { newest_->is_in_exec = false; }
  void Signal(pid_t pid, int signal) override;
  void NoteOutsideSignal(const std::string& name) override;
  int IdOf(pid_t pid) const override { return ShownPid(pid); }
  bool IsBusy(pid_t group) const override;
  bool is_deadlocked() const override { return is_deadlocked_; }
  uint64_t turns() const override { return turns_granted_; }
  void MakeWritersAwaitTheReader() override { turns_->writers_await_the_reader = 1; }
  Time time_in_turn() const override { return turns_->now; }
  Duration real_time() const override { return real_time_; }
  void LimitRealTime(Duration limit) override { real_limit_ = limit; }
  std::vector<std::string> DescribeThreads() const override;
  std::vector<std::string> FunctionsOfThreads() const override;
  std::vector<channel::CallStack> StacksOf(pid_t process) const override;
  void AddEscape(const std::string& text) override { escapes_.Add(text); }
  Repeatability Summarise() const override;
  std::vector<std::pair<std::string, std::string>> SetAsideLeftovers() override {
    return names_.SetAsideLeftovers();
  }

 private:
  // deterministic_server.cc: time.
  void CatchUp() override;
  void BeforeReply() override { CatchUp(); }
  int ShownPid(int pid) const override;
  Time NextFabricEvent();
  // Of the fabric or of the modelled files.
  Time NextEvent() { return std::min(NextFabricEvent(), files_.NextEventTime()); }
  Time NextInterruption();
  void TakeNews();
  void Settle();
  void Grant(const scheduler::Turn& turn, Time end);
  void Resume(channel::ThreadSlot& slot);
  void PassIdleTime(Time end);
  bool WaitsForOutsider(ThreadId thread);
  bool WaitsForOutsideLock();
  void FollowWallClock(Time until);

  // turn_holder.cc: the thread that has the turn.
  void AwaitRequests(int milliseconds);
  void OnRequest(ThreadId thread);
  // The reply, for a request with which the thread keeps its turn.
  std::optional<int> ServeWithinTurn(ThreadId thread, const channel::Request& request);
  void ServeAtEndOfTurn(ThreadId thread, const channel::Request& request);
  void ServeWait(ThreadId thread, const channel::Request& request);
  void AnswerFileCall(ThreadId thread);
  int AnswerVerbsCall(uint64_t token);
  void AwaitName();
  void LosePages(ThreadId thread, const channel::PageLoss& loss);
  void OnDeath(ProcessId process);
  static Time CoarseWallTime();
  void LookAtWallClock();
  void LookAtSlowHolder();
  void Detach(ThreadId thread);
  void ForgetEndedThreads();
  std::string ProgramOfThread(ThreadId thread) const;

  const bool has_fixed_addresses_;
  // A search has none, so that a completion can land between any two calls of a thread.
  const Duration fabric_slack_;
  NameLocks names_;
  const SharedTurns turns_;
  const Descriptor turn_poller_;  // The doorbell, and the processes' pidfds.
  scheduler::Scheduler scheduler_;
  FabricPaths paths_{kernel_.core()};
  ModelledFiles files_;
  scheduler::ScheduleTracker tracker_;
  PreemptionLog preemption_log_;
  ThreadPreemptions thread_preemptions_{*turns_, scheduler_, tracker_, preemption_log_};
  std::optional<LateAdapters> late_adapters_;  // With a schedule.
  ProcessTable processes_;
  Outages outages_{kernel_.core(), kernel_.host_faults(),
                   files_,         processes_,
                   scheduler_,     [this] { return HostsOfProcesses(); }};
  WatchedWaits watched_waits_{kernel_.course_log()};
  sim::TraceHasher trace_hasher_{sim::TraceAddresses::kLeftOut};
  Escapes escapes_;

  std::optional<ThreadId> holder_;
  Time turn_ends_{};                              // As it was granted.
  std::optional<channel::NameKey> awaited_name_;  // The holder waits for another run.
  bool holder_was_signalled_ = false;
  bool follows_wall_clock_ = false;
  std::set<ThreadId> detached_;
  std::set<sim::NodeIndex> hosts_that_have_listened_;  // On modelled TCP.
  std::set<ThreadId> outside_lock_waiters_;
  int losses_located_ = 0;
  channel::ThreadSlot* newest_ = nullptr;  // That of the child which Fork made last.
  std::optional<Time> origin_;             // When the fabric's own time was 0.
  uint64_t deliveries_seen_ = 0;
  uint64_t deaths_seen_ = 0;
  bool is_deadlocked_ = false;
  bool has_debugger_ = false;
  bool has_sent_sigterm_ = false;

  // The wall clock is looked at once in a tick.
  static constexpr std::chrono::milliseconds kTick{20};
  Time last_tick_ = CoarseWallTime();
  Duration real_time_{};
  Duration real_limit_ = kNever;
  uint64_t turns_granted_ = 0;
  uint64_t activity_at_last_tick_ = 0;
  int ticks_asleep_ = 0;
};

}  // namespace simverbs::server
