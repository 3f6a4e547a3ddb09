#include "verdict/verdict.h"

#include <sys/wait.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "processes/signals.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

constexpr char kRandomAddresses[] =
    "address randomisation cannot be turned off here, so the trace and the fingerprint leave "
    "addresses out. The capture, and any output that shows or depends on an address, may differ "
    "between runs";

// A program that fails rarely tidies up, so its leaks are not worth a line each.
std::string InOneLine(const std::vector<const channel::Finding*>& leaks) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::pair<std::string, uint64_t>> totals;  // "host0: 1 CQ leaked", and how often.
  for (const channel::Finding* leak : leaks) {
    const std::string text = leak->host + ": " + leak->text;
    auto total = std::ranges::find(totals, text, [](const auto& each) { return each.first; });
    if (total == totals.end()) total = totals.emplace(total, text, 0);
    total->second += leak->count;
  }
  std::string line;
  for (size_t i = 0; i < std::min(totals.size(), kMostNamed); ++i) {
    const auto& [text, times] = totals[i];
    line += (i == 0 ? "" : "; ") + text + (times > 1 ? " (" + Count(times, "time") + ")" : "");
  }
  if (totals.size() > kMostNamed) line += "; and " + Count(totals.size() - kMostNamed, "more leak");
  return line;
}

// What is legal but suspect counts as a misuse once the run has failed.
bool IsMereNote(const channel::Finding& finding, const Verdict& verdict) {
  return finding.severity == sim::record::Severity::kSuspect ? verdict.passed() : finding.is_note();
}

// Every report has been judged by now, so this limit decides nothing.
void KeepFirstLines(std::vector<std::string>& lines, uint64_t omitted, const char* noun) {
  constexpr size_t kMostLines = 1000;
  omitted += lines.size() - std::min(lines.size(), kMostLines);
  lines.resize(std::min(lines.size(), kMostLines));
  if (omitted != 0) lines.push_back("and " + Count(omitted, noun));
}

// Returns whether any of them fails a strict run.
bool AddFindings(const channel::Snapshot& fabric, const Request& request, Verdict& verdict) {
  std::vector<const channel::Finding*> leaks;
  bool misused = fabric.omitted_misuses != 0;
  for (const channel::Finding& finding : fabric.findings) {
    const std::string line = LineFor(finding);
    if (request.suppressions.Cover(line)) {
      ++verdict.suppressed;
    } else if (IsMereNote(finding, verdict) || !request.Judges(CulpritOf(finding))) {
      verdict.notes.push_back(line);
    } else if (finding.kind == sim::MisuseKind::kLeak) {
      leaks.push_back(&finding);
    } else {
      verdict.misuses.push_back(line);
      // A peer's bad request is not the program's fault where a rule has tampered with requests.
      misused |= finding.kind != sim::MisuseKind::kRemoteKey || !fabric.tampered;
    }
  }
  if (verdict.passed()) {
    for (const channel::Finding* leak : leaks) verdict.misuses.push_back(LineFor(*leak));
  } else if (!leaks.empty()) {
    verdict.misuses.push_back(InOneLine(leaks));
  }
  KeepFirstLines(verdict.notes, fabric.omitted_notes, "more note");
  KeepFirstLines(verdict.misuses, fabric.omitted_misuses, "more report");
  return misused || !leaks.empty();
}

// Returns whether any of it counts.
bool AddGrowth(const RunResult& result, const Request& request, Verdict& verdict) {
  bool counts = false;
  for (const Surplus& surplus : result.growth) {
    const std::string line = surplus.message + ": " + absl::StrJoin(surplus.places, "; ");
    if (request.suppressions.Cover(surplus.gist)) {
      ++verdict.suppressed;
    } else if (request.Judges(surplus.host)) {
      verdict.misuses.push_back(line);
      counts = true;
    }
  }
  return counts;
}

void AddCrashes(const RunResult& result, const Request& request, Verdict& verdict) {
  for (const Crash& crash : result.crashes) {
    const std::string line = LineFor(crash);
    if (request.suppressions.Cover(line)) {
      verdict.suppressed += crash.count;
    } else if (crash.may_be_meant || !request.Judges(crash.host)) {
      verdict.notes.push_back(line);
    } else {
      verdict.problems.push_back(line);
    }
  }
  KeepFirstLines(verdict.problems, 0, "more problem");
}

// A run that has failed needs no second reason, and seldom got as far as its data.
void AddLackOfTraffic(const Request& request, const RunResult& result, Verdict& verdict) {
  const std::string line = LackOfTraffic(request, result);
  if (line.empty() || !verdict.passed()) return;
  if (request.requires_traffic) {
    verdict.problems.push_back(line);
  } else if (request.suppressions.Cover(line)) {
    ++verdict.suppressed;
  } else {
    verdict.notes.push_back(line);
  }
}

// One that is not judged may fail only for a fault or a schedule.
bool MustProgramPass(const Request& request, const RunResult& result) {
  return request.Judges(result.program.host) || request.is_undisturbed();
}

// The status becomes the program's if that failed, or else that of the first server which failed by
// itself.
void AddFailures(const Request& request, const RunResult& result, Verdict& verdict) {
  if (result.program.was_struck) {
    verdict.notes.push_back("the program " + HowItEnded(result.program));
  } else if (MustProgramPass(request, result)) {
    verdict.wait_status = result.program.wait_status;
  } else if (!result.program.succeeded()) {
    verdict.notes.push_back("the program, which is not judged, " + HowItEnded(result.program));
  }
  for (const ProcessEnd& server : result.servers) {
    if (server.ended_by_us || server.wait_status == 0) continue;
    const bool is_judged = request.Judges(server.host) && server.failed();
    (is_judged ? verdict.problems : verdict.notes)
        .push_back("the server on " + server.host + ", '" + server.command + "', " +
                   HowItEnded(server) + (server.is_late ? ", some time after the program" : ""));
    if (is_judged && verdict.passed())
      verdict.wait_status = W_EXITCODE(StatusOf(server.wait_status), 0);
  }
}

// One that did not run has not passed.
void AddProbeAndCheck(const RunResult& result, Verdict& verdict) {
  if (const std::string line = HowTheProbeFailed(result); !line.empty())
    verdict.problems.push_back(line);
  if (result.check && !result.check->succeeded())
    verdict.problems.push_back("the check '" + result.check->command + "' " +
                               HowItEnded(*result.check));
  verdict.problems.insert(verdict.problems.end(), result.not_run.begin(), result.not_run.end());
  if (result.interruption == 0) return;
  verdict.problems.push_back("the run was interrupted by " + SignalName(result.interruption));
  verdict.wait_status = W_EXITCODE(0, result.interruption);
}

// A repair may rightly take a point away, so this fails nothing.
void AddUnmadePreemptions(const Request& request, const RunResult& result, Verdict& verdict) {
  const std::optional<scheduler::Schedule>& schedule = request.settings.schedule;
  for (uint32_t i = 0; schedule && i < schedule->size(); ++i) {
    if (std::ranges::count(result.repeatability->preemptions_made, i) == 0)
      verdict.notes.push_back("the preemption '" + ToString((*schedule)[i]) +
                              "' was never reached");
  }
}

// Such a rule has tested nothing, unless the servers' own end is part of the test.
void AddRulesThatCameTooLate(const Request& request, const RunResult& result, Verdict& verdict) {
  if (request.awaits_servers || !request.shared_fabric.empty()) return;
  for (const sim::Rule& rule : request.settings.rules) {
    if (rule.trigger != sim::Trigger::kAt || rule.at <= result.fabric_time) continue;
    const channel::FiredRule* fired = FiringOf(rule, result);
    if (fired == nullptr) continue;
    verdict.problems.push_back("the rule '" + fired->rule +
                               "' fired only after the program had ended, which it did at " +
                               TimeText(result.fabric_time));
  }
}

std::string BothStacks(const channel::Finding& finding) {
  if (finding.earlier_stack.empty()) return "";
  return "; it was used in " + absl::StrJoin(finding.stack, ", from ") +
         "; its pages were let go in " + absl::StrJoin(finding.earlier_stack, ", from ");
}

// A run that has failed may well have done so for that.
void AddCongestion(const channel::Snapshot& fabric, Verdict& verdict) {
  if (verdict.passed() || fabric.switch_ports.empty()) return;
  const auto& worst =
      *std::ranges::max_element(fabric.switch_ports, {}, &sim::SwitchPortStatus::drops);
  if (worst.drops == 0) return;
  verdict.notes.push_back("a switch's buffer was full, and it dropped " +
                          Count(worst.drops, "packet") + " for its port " + worst.name);
}

}  // namespace

int StatusOf(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

std::string HowItEnded(const ProcessEnd& end) {
  if (end.was_struck) return "was ended by a fault that struck its host";
  if (end.ended_by_us) return "was still running, and was ended";
  if (WIFEXITED(end.wait_status))
    return Format("exited with status %d", WEXITSTATUS(end.wait_status));
  return "was killed by " + SignalName(WTERMSIG(end.wait_status));
}

std::string HowItHung(const Request& request, const RunResult& result) {
  if (result.deadlocked)
    return "deadlock after " + TimeText(result.elapsed) +
           ": every thread waits, and nothing is left to wake one";
  if (result.exceeded_limit.empty())
    return "timed out after " + FormatDuration(request.timeout.value_or(result.elapsed));
  return "timed out after " + TimeText(result.elapsed) + ", because " + result.exceeded_limit +
         "; if a thread rightly computes for that long, raise --stall-timeout";
}

std::string HowAServerLingered(const RunResult& result) {
  if (result.lingering.empty()) return "";
  return "the server on " + result.lingering + " did not end after the program had";
}

std::string HowTheProbeFailed(const RunResult& result) {
  if (!result.probe || result.probe->succeeded()) return "";
  const auto late = std::ranges::find_if(result.servers, &ProcessEnd::is_late);
  return "the probe '" + result.probe->command + "' " +
         (result.probe->ended_by_us ? "did not end" : HowItEnded(*result.probe)) +
         (result.probes_last_line.empty() ? ""
                                          : "; it said: " + EscapeBytes(result.probes_last_line)) +
         (late == result.servers.end()
              ? ""
              : "; the server on " + late->host + " " + HowItEnded(*late) +
                    " some time after the program (if it is meant to, give --settle 0)");
}

const std::string& CulpritOf(const channel::Finding& finding) {
  return finding.requester.empty() ? finding.host : finding.requester;
}

std::string LineFor(const channel::Finding& finding) {
  std::string place =
      finding.program.empty() ? "" : Format("%s, pid %d", finding.program.c_str(), finding.pid);
  if (!finding.function.empty()) place += ", in " + finding.function;
  if (!finding.requester.empty() && !place.empty()) place += ", on " + finding.requester;
  if (finding.count > 1)
    place += (place.empty() ? "" : "; ") + std::to_string(finding.count) + " times";
  return finding.host + ": " + finding.text + (place.empty() ? "" : " (" + place + ")") +
         (finding.line.empty() ? "" : " at " + finding.line) + BothStacks(finding);
}

std::string LineFor(const Crash& crash) {
  const char* kind = crash.is_hang ? "hang: " : "crash: ";
  return (crash.is_leak ? "leak: " : kind) + EscapeBytes(crash.what) +
         (crash.count > 1 ? " (" + std::to_string(crash.count) + " times)" : "");
}

std::string LackOfTraffic(const Request& request, const RunResult& result) {
  if (result.fabric.data_packets != 0) return "";
  if (!result.fabric.device_users.empty()) {
    return "no traffic: a device was opened, but no data moved through it. Usually a library has "
           "fallen back on TCP or shared memory, or all ranks are on one host; choose its verbs "
           "transport, as with UCX_TLS=rc_v,ud_v or FI_PROVIDER=verbs";
  }
  if (!request.requires_traffic && (!request.search || result.fabric.has_ip_traffic)) return "";
  return "no traffic: no device was opened, so no data moved through one. The programs may have "
         "chosen TCP or shared memory, or be linked statically, which bypasses the simulator";
}

std::string WhyNothingIsJudged(const Request& request, const RunResult& result) {
  const auto is_judged = [&](const auto& process) { return request.Judges(process.host); };
  if (is_judged(result.program) || std::ranges::any_of(result.servers, is_judged) ||
      std::ranges::any_of(result.fabric.device_users, is_judged))
    return "";
  if (request.cluster) return "nothing ran on the hosts that --judge names";
  return "nothing ran on the hosts that --judge names; the servers are on host0, host1 and so on, "
         "and the program is on " +
         result.program.host;
}

Verdict Judge(const Request& request, const RunResult& result,
              const std::vector<std::string>& problems) {
  const channel::Snapshot& fabric = result.fabric;
  Verdict verdict;
  AddFailures(request, result, verdict);
  const bool hung = result.timed_out && MustProgramPass(request, result);
  // A run that timed out has failed, even if its program then took our SIGTERM well.
  if (hung) verdict.wait_status = W_EXITCODE(kTimedOut, 0);
  for (const std::string& line : {HowAServerLingered(result), result.stall}) {
    if (line.empty()) continue;
    verdict.wait_status = W_EXITCODE(kTimedOut, 0);
    verdict.problems.push_back(line);
  }
  for (const std::string& line : {result.unready, WhyNothingIsJudged(request, result)}) {
    if (!line.empty()) verdict.problems.push_back(line);
  }
  std::ranges::copy(result.failed_restarts, std::back_inserter(verdict.problems));
  AddCrashes(result, request, verdict);
  AddProbeAndCheck(result, verdict);
  AddUnmadePreemptions(request, result, verdict);
  for (const std::string& line : result.unclean_exits) {
    if (!request.suppressions.Cover(line))
      (request.strict ? verdict.problems : verdict.notes).push_back(line);
  }
  if (result.were_servers_busy) verdict.notes.emplace_back(kBusyServers);
  for (const std::string& note : result.notes) {
    if (!request.suppressions.Cover(note)) verdict.notes.push_back(note);
  }
  if (verdict.passed() && !verdict.problems.empty()) verdict.wait_status = W_EXITCODE(kFailed, 0);
  // What fails the run further down has a cause of its own.
  if (!verdict.passed()) {
    for (const std::string& line : fabric.reorderings)
      verdict.notes.push_back("this may explain the failure: " + line);
  }

  AddLackOfTraffic(request, result, verdict);
  const bool misused = AddFindings(fabric, request, verdict) && request.strict;
  const bool has_grown = AddGrowth(result, request, verdict);
  verdict.problems.insert(verdict.problems.end(), problems.begin(), problems.end());
  verdict.problems.insert(verdict.problems.end(), fabric.problems.begin(), fabric.problems.end());
  verdict.problems.insert(verdict.problems.end(), fabric.pfc_deadlocks.begin(),
                          fabric.pfc_deadlocks.end());
  for (const std::string& rule : fabric.unfired_rules)
    verdict.problems.push_back("the rule '" + rule + "' never fired");
  AddRulesThatCameTooLate(request, result, verdict);
  if (!fabric.unfired_rules.empty() && !fabric.used)
    verdict.problems.emplace_back(
        "the program made no call to the simulator; one that is linked statically bypasses it");

  if (verdict.passed() && (misused || has_grown || !verdict.problems.empty()))
    verdict.wait_status = W_EXITCODE(kFailed, 0);
  AddCongestion(fabric, verdict);
  if (hung) verdict.problems.insert(verdict.problems.begin(), HowItHung(request, result));
  if (result.repeatability && !result.repeatability->has_fixed_addresses &&
      !request.suppressions.Cover(kRandomAddresses))
    verdict.notes.emplace_back(kRandomAddresses);
  return verdict;
}

Verdict JudgeReplay(const Request& request, const RunResult& result,
                    const std::vector<std::string>& problems,
                    const std::vector<std::string>& violations) {
  Verdict verdict = Judge(request, result, problems);
  const bool shows_nothing = result.interruption != 0 || !problems.empty() ||
                             !result.fabric.problems.empty() ||
                             !result.fabric.unfired_rules.empty();
  if (shows_nothing) return verdict;
  if (violations.empty()) {
    verdict.notes.insert(verdict.notes.end(), verdict.problems.begin(), verdict.problems.end());
    verdict.notes.emplace_back("a search finds nothing wrong with this run");
    verdict.problems.clear();
    verdict.wait_status = 0;
  } else if (verdict.passed()) {
    verdict.wait_status = W_EXITCODE(kFailed, 0);
  }
  for (const std::string& line : violations) {
    if (std::ranges::count(verdict.problems, line) == 0) verdict.problems.push_back(line);
  }
  return verdict;
}

}  // namespace simverbs::harness
