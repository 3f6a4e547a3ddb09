#include "run/run.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <utility>

#include "run/aftermath.h"
#include "run/hosts.h"
#include "run/restarter.h"
#include "run/startup.h"
#include "simverbs/errors.h"

namespace simverbs::harness {
namespace {

void RunProgram(RunInProgress& run, Restarter& restarter) {
  Supervisor& supervisor = run.supervisor;
  RunResult& result = run.result;
  const Time start = supervisor.Now();
  Time deadline = run.StartClock();
  StartServers(run, deadline);
  result.program = {run.request.CommandOf(run.servers.size()).shown};
  if (supervisor.interruption() != 0) {
    result.program.wait_status = W_EXITCODE(0, supervisor.interruption());
  } else if (!result.unready.empty()) {
    result.program.wait_status = W_EXITCODE(kFailed, 0);
    result.timed_out = supervisor.is_halted() || supervisor.Now() >= deadline;
  } else {
    StartCommandOf(run, run.request.servers.size());
    result.timed_out = !restarter.AwaitProgram(deadline) && supervisor.interruption() == 0;
  }
  result.elapsed = supervisor.Now() - start;
  result.fabric_time = supervisor.fabric().Inspect(false).now;
  if (!result.timed_out) return;
  result.deadlocked = run.program != nullptr && supervisor.IsDeadlocked();
  result.exceeded_limit = supervisor.exceeded_limit();
  run.DescribeHang(run.program);
}

// What they then leave behind is no leak.
void EndEverything(RunInProgress& run) {
  if (run.supervisor.Processes().empty()) return;
  for (Child* server : run.servers) {
    server->end.ended_by_us = run.IsUp(*server) && !server->end.failed();
    for (const Process& process : run.supervisor.FamilyOf(*server)) {
      if (process.parent == server->pid) server->commands_at_sigterm.push_back(process.pid);
    }
  }
  run.supervisor.fabric().ForgiveLeaks();
  run.End([](const Process& /*process*/) { return true; }, true);
}

// A shell gives 128 more than the number of a signal.
void NoteUncleanExits(RunInProgress& run) {
  for (const Child* server : run.servers) {
    const int status = server->end.wait_status;
    if (!server->end.ended_by_us || !run.request.Judges(server->end.host) || !WIFEXITED(status) ||
        WEXITSTATUS(status) == 0 || WEXITSTATUS(status) > 128)
      continue;
    run.result.unclean_exits.push_back("the server on " + server->end.host +
                                       " exited with status " +
                                       std::to_string(WEXITSTATUS(status)) + " at SIGTERM");
  }
}

// Nobody can tidy up at a signal that they do not handle.
bool IsLeakOfAStoppedProcess(const RunInProgress& run, const channel::Finding& finding) {
  return finding.kind == sim::MisuseKind::kLeak &&
         (run.WasAskedToEnd(finding.pid) ||
          std::ranges::any_of(run.servers, [&](const Child* server) {
            return server->end.was_stopped && server->end.host == HostOf(finding.host);
          }));
}

void AwaitGuests(RunInProgress& run) {
  Fabric& fabric = run.supervisor.fabric();
  fabric.Serve({});
  if (!fabric.has_guests() || run.supervisor.interruption() != 0 || run.result.timed_out) return;
  if (isatty(STDERR_FILENO) != 0)
    std::fputs("simverbs-run: serving the fabric until its other commands end\n", stderr);
  run.supervisor.ServeUntil(run.StartClock(), [&] { return !fabric.has_guests(); });
}

// `work` is the fabric as it was before the aftermath, whose traffic is not the program's.
void DescribeFabric(RunInProgress& run, const channel::Snapshot& work) {
  channel::Snapshot& fabric = run.result.fabric = run.supervisor.fabric().Inspect(false);
  fabric.waits = run.waits;
  for (const std::string& host : fabric.vm_hosts) {
    run.result.notes.push_back(
        host + " was a virtual machine, which runs on the wall clock, so this run may not repeat");
  }
  if (run.request.shared_fabric.empty()) {
    fabric.bytes_placed = work.bytes_placed - run.bytes_of_ready_command;
    fabric.data_packets = work.data_packets - run.packets_of_ready_command;
  }
  // Findings are only ever added, so those beyond the earlier ones come from the aftermath.
  const auto later =
      fabric.findings.begin() + std::min(work.findings.size(), fabric.findings.size());
  const auto is_excused = [&](const channel::Finding& finding) {
    return finding.kind == sim::MisuseKind::kLeak &&
           std::ranges::count(run.hosts_without_leaks, HostOf(finding.host)) != 0;
  };
  fabric.findings.erase(std::remove_if(later, fabric.findings.end(), is_excused),
                        fabric.findings.end());
  std::erase_if(fabric.findings, [&](const channel::Finding& finding) {
    return IsLeakOfAStoppedProcess(run, finding);
  });
}

void RunCheck(RunInProgress& run) {
  Supervisor& supervisor = run.supervisor;
  if (run.request.check.empty() || supervisor.interruption() != 0) return;
  if (!run.result.program.succeeded()) {
    if (!run.request.Judges(run.result.program.host) || run.result.program.was_struck)
      run.result.notes.emplace_back("the check was left out, because the program did not exit 0");
    return;
  }
  const Time deadline = run.StartClock();
  Child& check = supervisor.StartInShell(run.request.check, {.name = "check"});
  supervisor.PassSignalsTo(check);
  if (run.Await(check, deadline) && supervisor.request_to_end() == 0) run.LetLeftoversFinish();
  if (supervisor.interruption() == 0) run.result.check = check.end;
  EndEverything(run);
}

void NoteWhatASignalCutOff(RunInProgress& run) {
  RunResult& result = run.result;
  const int signal = run.supervisor.request_to_end();
  if (signal == 0) return;
  // A program that is not judged cannot answer for the signal that it was passed.
  result.interruption =
      run.request.Judges(result.program.host) ? run.supervisor.interruption() : signal;
  const std::string why = " did not finish, because of " + SignalName(signal);
  if (!run.request.probe.empty() && !result.probe) result.not_run.push_back("the probe" + why);
  if (!run.request.check.empty() && !result.check) result.not_run.push_back("the check" + why);
}

void RunAllStages(RunInProgress& run) {
  RunResult& result = run.result;
  const Time real_start = WallTime();
  Restarter restarter(run);
  RunProgram(run, restarter);
  if (run.IsWorthGoingOn() && !result.timed_out) {
    AwaitServers(run);
    run.NoteKills();
  }
  const channel::Snapshot work = run.supervisor.fabric().Inspect(false);
  if (run.request.is_trial) result.course = run.supervisor.fabric().CourseSoFar();
  if (run.IsWorthGoingOn()) ExamineServers(run, restarter);
  const std::vector<Crash> before_the_end = run.Crashes();
  restarter.Stop();
  EndEverything(run);
  // For a server that never exits by itself, SIGTERM is the one way to its teardown.
  run.ExcuseCrashesSince(before_the_end, [&](const Crash& crash) {
    return crash.may_be_meant || crash.host.empty() || crash.host == result.program.host;
  });
  result.crashes = run.Crashes();
  NoteUncleanExits(run);
  AwaitGuests(run);
  DescribeFabric(run, work);
  if (run.program != nullptr) result.program = run.program->end;
  for (size_t host = 0; host < run.servers.size(); ++host) {
    if (run.HasStarted(host)) result.servers.push_back(restarter.EndOfServer(host));
  }
  RunCheck(run);
  NoteWhatASignalCutOff(run);
  if (server::DeterministicRun* deterministic = run.supervisor.deterministic()) {
    if (run.request.has_a_successor) {
      for (const auto& [old_path, new_path] : deterministic->SetAsideLeftovers())
        result.set_aside.push_back({old_path, new_path});
    }
    result.repeatability = deterministic->Summarise();
  }
  result.real_time = WallTime() - real_start;
}

}  // namespace

const channel::FiredRule* FiringOf(const sim::Rule& rule, const RunResult& result) {
  const std::vector<channel::FiredRule>& all = result.fabric.fired_rules;
  const auto fired = std::ranges::find(all, ToString(rule), &channel::FiredRule::rule);
  return fired != all.end() ? &*fired : nullptr;
}

absl::StatusOr<RunResult> Run(const Request& request, const server::Settings& settings) {
  Signals signals(!request.is_trial);
  std::unique_ptr<Fabric> fabric;
  SIMVERBS_ASSIGN_OR_RETURN(fabric, Fabric::Open(request, settings, signals.fd()));
  const Janitor janitor(fabric->own_folder());
  CrashLog crash_log(fabric->folder(), fabric->shown_folder(), fabric->command(),
                     request.settings.host_table());
  absl::StatusOr<Launcher> launcher = Launcher::For(*fabric, signals, janitor, crash_log, request);
  if (!launcher.ok()) return launcher.status();
  HostLogs* logs = launcher->logs();
  Supervisor supervisor(request, *fabric, signals, janitor, crash_log, *std::move(launcher));
  RunInProgress run(request, supervisor, crash_log);
  RunAllStages(run);
  if (logs != nullptr) run.result.log_failures = logs->Close();
  return std::move(run.result);
}

}  // namespace simverbs::harness
