// One run: the servers, then the program, then what shows whether the servers are still sound, and
// the end of them all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "crashes/crashes.h"
#include "processes/fabric.h"
#include "run/holdings.h"
#include "run/watchdogs.h"
#include "simverbs/channel/calls.h"
#include "simverbs/harness/request.h"

namespace simverbs::harness {

struct ProcessEnd {
  bool succeeded() const { return wait_status == 0 && !ended_by_us && !was_struck; }
  bool failed() const {
    return wait_status != 0 && !ended_by_us && !is_late && !was_stopped && !was_struck;
  }

  std::string command{};
  std::string host{};  // Empty for a program that was not put on one.
  int wait_status = 0;
  bool ended_by_us = false;
  // We ended it at its deadline, and not in a deadlock, so with more time it might have finished.
  bool ran_out_of_time = false;
  // It is a server that ended while time ran on after the program. Many do so, with any status,
  // when no client has come for a while.
  bool is_late = false;
  // It is a server that died of SIGTERM or SIGINT, or of a SIGKILL from the program, which is how
  // a test stops one.
  bool was_stopped = false;
  bool was_struck = false;  // A fault has ended it with the rest of its host.
  SIMVERBS_FIELDS(command, host, wait_status, ended_by_us, ran_out_of_time, is_late, was_stopped,
                  was_struck)
};

// A temporary file that a scenario has left, and that the next would have stumbled over.
struct SetAside {
  std::string old_path{};
  std::string new_path{};
  SIMVERBS_FIELDS(old_path, new_path)
};

struct RunResult {
  ProcessEnd program{};
  std::vector<ProcessEnd> servers{};
  bool timed_out = false;  // It was ended as a hang, for either of the next two reasons too.
  bool deadlocked = false;
  std::string exceeded_limit{};  // As Supervisor::exceeded_limit.
  Duration elapsed{};
  Duration real_time{};               // Of the whole run.
  channel::Snapshot fabric{};         // With waits after a timeout.
  server::Course course{};            // Of a scenario, until its servers were examined.
  std::optional<ProcessEnd> check{};  // If it was run.
  std::optional<ProcessEnd> probe{};  // The same. One that hung was ended by us.
  Duration probe_time{};
  std::string probes_last_line{};  // Only in a scenario.
  std::vector<Crash> crashes{};
  std::vector<Unfinished> unfinished{};
  // "the server on host0 exited with status 99 at SIGTERM".
  std::vector<std::string> unclean_exits{};
  Time fabric_time_at_start{};  // These two are the program's start and end, by the fabric's clock.
  Time fabric_time{};
  std::string unready{};    // Why the program was never started, if a server was not ready.
  std::string lingering{};  // With --await-servers, the host of the first that did not end.
  // For each server that a fault has started again, and that did not come back.
  std::vector<std::string> failed_restarts{};
  std::string stall{};  // That a process computed for ever after the program, if one did.
  // What the servers that were still up held at last; nothing unless they had had time to settle.
  std::optional<channel::Holdings> holdings{};
  channel::Holdings holdings_at_start{};
  std::vector<Surplus> growth{};   // What they leak with every client, which --strict looks for.
  bool were_servers_busy = false;  // So they were not watched for as long as is usual.
  int interruption = 0;            // The signal that cut the run short.
  std::vector<std::string> not_run{};  // That the probe or the check was left out for a signal.
  std::vector<std::string> notes{};
  std::vector<std::string> log_failures{};  // As HostLogs::Close.
  // These are for a deterministic run, and the last three only for one that hung.
  std::optional<server::Repeatability> repeatability{};
  std::vector<SetAside> set_aside{};
  std::vector<std::string> threads{};
  std::vector<std::string> stuck_in{};            // As DeterministicRun::FunctionsOfThreads.
  std::vector<channel::CallStack> hung_stacks{};  // Of the family of the process that hung.
  SIMVERBS_FIELDS(program, servers, timed_out, deadlocked, exceeded_limit, elapsed, real_time,
                  fabric, course, check, probe, probe_time, probes_last_line, crashes, unready,
                  lingering, stall, holdings, holdings_at_start, growth, unfinished, unclean_exits,
                  fabric_time_at_start, fabric_time, were_servers_busy, interruption, not_run,
                  notes, log_failures, repeatability, threads, stuck_in, set_aside, hung_stacks,
                  failed_restarts)
};

// Null if the rule has not fired.
const channel::FiredRule* FiringOf(const sim::Rule& rule, const RunResult& result);

// A search quotes a process's last words, and those are not its answer to our SIGTERM. So in a
// scenario's output, what comes between these two is to be left out.
inline constexpr char kMute[] = "\033_simverbs: mute\033\\";
inline constexpr char kUnmute[] = "\033_simverbs: unmute\033\\";

inline constexpr char kBusyServers[] =
    "the servers stayed too busy to be watched for long after the program, so late crashes and "
    "what they still hold were not checked; --settle gives them a time in any case";

// `settings` are the request's, with its streams and observer. It fails only if nothing could be
// started.
absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings);

}  // namespace simverbs::harness
