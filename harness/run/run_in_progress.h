// What the stages of one run share: the processes that they have started, the result so far, and
// the things that each of them does with those.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "processes/ending.h"
#include "processes/supervisor.h"

namespace simverbs::harness {

class RunInProgress {
 public:
  RunInProgress(const Request& request, Supervisor& supervisor, const CrashLog& crash_log)
      : request(request), supervisor(supervisor), crash_log_(crash_log) {
    servers.assign(request.servers.size(), &unstarted_);
  }

  // Whether the program was started, and no signal or stall has cut the run short since.
  bool IsWorthGoingOn() const;
  bool HasStarted(size_t server) const { return servers[server] != &unstarted_; }
  // A server is up while any process of its family lives.
  bool IsUp(const Child& server) const;
  bool AnyServerIsUp() const;
  // Whether some host is, or has been, a virtual machine.
  bool HasAVm() const;

  // The program, the probe and the check each have the whole of the limits. It gives the deadline.
  Time StartClock();
  // False if it is still running then, or is in a deadlock.
  bool Await(Child& child, Time deadline);
  // Notes who waits for what. Of several hangs, the first that counts is described. `hung` is the
  // child that has not ended, or null if no one child is to blame.
  void DescribeHang(const Child* hung);

  // Ends those processes, and names any that had to be killed.
  void End(const ProcessFilter& is_doomed, bool includes_servers);
  // The same while the servers go on. The crashes and leaks that this causes on `host` are excused.
  void EndOn(const std::string& host, const ProcessFilter& is_doomed);
  // Waits for the processes that are no server's, such as the gzip of `>(gzip >log.gz)`, and names
  // those that do not finish. False if there are any.
  bool LetLeftoversFinish();
  bool IsLeftOver(const Process& process) const;
  // No process may keep the turn for ever, even where the user has given the program no limit.
  void WatchForStalls();

  // Whether a signal that asks for the end has ended that process, as far as is known.
  bool WasAskedToEnd(pid_t shown_pid) const {
    return channel::AsksToEnd(crash_log_.SignalThatEnded(shown_pid));
  }
  // Call it before we end any process ourselves.
  void NoteKills();

  // Without those that are excused.
  std::vector<Crash> Crashes() const;
  // Excuses the crashes that have come since `earlier`, and of which `is_excused` holds.
  void ExcuseCrashesSince(const std::vector<Crash>& earlier,
                          const std::function<bool(const Crash&)>& is_excused);

  const Request& request;
  Supervisor& supervisor;
  RunResult result;
  std::vector<Child*> servers;     // By host.
  Child* program = nullptr;        // Null if it was never started.
  const Child* refuser = nullptr;  // A server that had failed before the program was started.
  std::vector<std::string> waits;  // Those of the hang that was described.
  // Where a process that ended after the program had no chance to tidy up.
  std::vector<std::string> hosts_without_leaks;
  bool has_killed_a_host = false;
  std::set<size_t> listeners_at_start;  // The hosts that had listened before the program began.
  std::map<size_t, bool> hosts_down;    // For each, whether it is to start again.
  // The traffic before the program was started, if a ready command may have made it.
  uint64_t bytes_of_ready_command = 0;
  uint64_t packets_of_ready_command = 0;

 private:
  const CrashLog& crash_log_;
  Child unstarted_{.family = UINT32_MAX};  // Stands for each server that is yet to start.
  bool has_described_hang_ = false;
  std::vector<Crash> excused_crashes_;
};

}  // namespace simverbs::harness
