#include "search/judge.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "simverbs/faults/causes.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"
#include "verdict.h"

namespace simverbs::tools::runner {
namespace {

using sim::ViolationKind;

// A run with faults may take so many times as long as one without, and this much more.
constexpr int kTimeFactor = 10;
constexpr Duration kSpareTime = std::chrono::seconds(5);

std::vector<std::string> LastLines(const std::string& output) {
  constexpr size_t kLines = 6;
  constexpr size_t kLineBytes = 200;
  std::vector<std::string> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) {
    std::ranges::replace(line, '\t', ' ');
    if (line.find_first_not_of(" \r") == std::string::npos) continue;
    if (lines.size() == kLines) lines.erase(lines.begin());
    lines.push_back(line.substr(0, kLineBytes));
  }
  for (std::string& line : lines) line = EscapeBytes(line);
  return lines;
}

// A report has room for each thread's innermost frame, and for those with a line of source.
std::vector<std::string> WithoutBareFrames(const std::vector<std::string>& threads) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < threads.size(); ++i) {
    const bool is_outer = i != 0 && threads[i].starts_with(' ') && threads[i - 1].starts_with(' ');
    if (!is_outer || threads[i].find(" at ") != std::string::npos) lines.push_back(threads[i]);
  }
  return lines;
}

std::string GistOf(const wire::Finding& report) {
  return report.program + (report.function.empty() ? "" : ", in " + report.function) + ": " +
         report.text;
}

std::string CauseOfReport(const wire::Finding& report) {
  return CauseOf(KindOf(report.kind), GistOf(report));
}

// The commands of --ready, --probe and --check are only our means.
bool IsUnderTest(const scheduler::PointCount& points) {
  return !points.party.starts_with("ready") && !points.party.starts_with("probe") &&
         !points.party.starts_with("check");
}

bool Failed(const ProcessEnd& end) { return !end.ended_by_us && end.wait_status != 0; }

std::string NameOf(const ProcessEnd& end, const RunResult& result) {
  return &end == &result.program ? "the program" : "the server on " + end.host;
}

// The program, or else the first server, of which `holds` is true.
template <typename Holds>
const ProcessEnd* FirstProcess(const RunResult& result, Holds holds) {
  if (holds(result.program)) return &result.program;
  const auto server = std::ranges::find_if(result.servers, holds);
  return server != result.servers.end() ? &*server : nullptr;
}

struct Found {
  ViolationKind kind;
  std::string message;
  std::string gist;  // What tells its cause from others of its kind.
  std::vector<std::string> stack{};
};

class Examiner {
 public:
  Examiner(const Request& request, const Norm* norm, const Order& order, const Outcome& outcome,
           const std::vector<sim::Rule>& fired)
      : request_(request),
        norm_(norm),
        order_(order),
        outcome_(outcome),
        result_(outcome.result),
        fired_(fired) {}

  // A cause comes before its symptoms.
  std::optional<Found> FirstViolation() const {
    if (auto found = FindCrash()) return found;
    if (auto found = FindReport(ViolationKind::kOverrun)) return found;
    if (auto found = FindReport(ViolationKind::kMemory)) return found;
    if (auto found = FindPfcDeadlock()) return found;
    if (auto found = FindHang()) return found;
    if (auto found = FindStoppedServing()) return found;
    if (auto found = FindWrongResult()) return found;
    if (auto found = FindIgnoredFailure()) return found;
    if (auto found = FindNeedlessFailure()) return found;
    if (auto found = FindReport(ViolationKind::kLeak)) return found;
    return FindReport(ViolationKind::kMisuse);
  }

 private:
  // Whether a fault has struck packets that no transport sends again.
  bool HarmedUnreliableTraffic() const {
    return norm_ != nullptr && norm_->unreliable &&
           std::ranges::any_of(fired_, [](const sim::Rule& rule) {
             return rule.trigger == sim::Trigger::kPacket || LosesPackets(rule);
           });
  }

  // Retry waits are skipped, so a lost packet costs no patience.
  bool Recoverable() const {
    return AllRecoverable(fired_, kNever, kLongestFault) && !HarmedUnreliableTraffic();
  }

  bool Judges(const std::string& host) const { return norm_ == nullptr || request_.Judges(host); }

  std::optional<Found> FindCrash() const {
    std::optional<Crash> crash;
    if (Judges(result_.program.host)) crash = FindSanitizerReport(outcome_.program_output);
    const auto is_judged = [&](const ProcessEnd& server) { return Judges(server.host); };
    if (!crash && std::ranges::any_of(result_.servers, is_judged))
      crash = FindSanitizerReport(outcome_.server_output);
    for (const Crash& noted : result_.crashes) {
      if (!crash && Judges(noted.host) && !request_.suppressions.Cover(LineFor(noted)))
        crash = noted;
    }
    if (crash) {
      // A sanitizer names the build, which is no part of a cause.
      return Found{ViolationKind::kCrash, crash->what,
                   crash->what.substr(0, crash->what.find(" (BuildId")), crash->stack};
    }
    const ProcessEnd* killed = FirstProcess(result_, [&](const ProcessEnd& end) {
      return Judges(end.host) && Failed(end) && WIFSIGNALED(end.wait_status);
    });
    if (killed == nullptr) return std::nullopt;
    const std::string what = NameOf(*killed, result_) + " " + HowItEnded(*killed);
    return Found{ViolationKind::kCrash, what, what};
  }

  bool Counts(const wire::Finding& report) const {
    if (report.is_note() || !Judges(CulpritOf(report)) ||
        norm_->reports.contains(CauseOfReport(report)) ||
        request_.suppressions.Cover(LineFor(report)))
      return false;
    switch (report.kind) {
      case sim::MisuseKind::kRemoteKey: return !result_.fabric.tampered;
      case sim::MisuseKind::kNoReceive:
      case sim::MisuseKind::kWrongPeer: return Recoverable();
      case sim::MisuseKind::kLeak: {
        const auto server = std::ranges::find(
            result_.servers, report.host.substr(0, report.host.find('/')), &ProcessEnd::host);
        return (server != result_.servers.end() ? *server : result_.program).wait_status == 0;
      }
      default: return true;
    }
  }

  std::optional<Found> FindReport(ViolationKind kind) const {
    if (norm_ == nullptr) return std::nullopt;
    for (const wire::Finding& report : result_.fabric.findings) {
      if (KindOf(report.kind) == kind && Counts(report))
        return Found{kind, LineFor(report), GistOf(report)};
    }
    return std::nullopt;
  }

  // The last thing that a process said is the best sign of the path that it took.
  static std::string LastWords(const std::string& output) {
    const std::vector<std::string> lines = LastLines(output);
    return lines.empty() ? "" : "; it last said: " + lines.back();
  }

  std::string WhereThreadsAre() const {
    return result_.stuck_in.empty() ? ""
                                    : ", with threads in " + absl::StrJoin(result_.stuck_in, ", ");
  }

  std::optional<Found> FindPfcDeadlock() const {
    const std::vector<std::string>& cycles = result_.fabric.pfc_deadlocks;
    if (cycles.empty()) return std::nullopt;
    return Found{ViolationKind::kDeadlock, cycles.front(), "a cycle of pauses among the switches"};
  }

  std::optional<Found> FindHang() const {
    if (const std::string how = HowAServerLingered(result_); !how.empty())
      return Found{ViolationKind::kHang, how + WhereThreadsAre(), how + WhereThreadsAre()};
    if (!result_.timed_out) return std::nullopt;
    if (!result_.unready.empty())
      return Found{ViolationKind::kHang, result_.unready, "the servers never became ready"};
    if (!Judges(result_.program.host)) return std::nullopt;
    const std::string how =
        result_.deadlocked ? "the program was in a deadlock"
                           : "the program was still running after " + FormatDuration(order_.limit);
    return Found{
        ViolationKind::kHang, how + WhereThreadsAre(),
        "the program did not end" + WhereThreadsAre() + LastWords(outcome_.program_output)};
  }

  std::optional<Found> FindStoppedServing() const {
    if (!result_.probe || result_.probe->succeeded()) return std::nullopt;
    return Found{ViolationKind::kStoppedServing,
                 "with the faults over, " + HowTheProbeFailed(result_),
                 "the probe failed" + WhereThreadsAre() + LastWords(outcome_.server_output)};
  }

  std::optional<Found> FindWrongResult() const {
    if (!result_.check || result_.check->wait_status == 0) return std::nullopt;
    return Found{ViolationKind::kWrongResult,
                 "the program exited 0, and the check " + HowItEnded(*result_.check),
                 "the check " + HowItEnded(*result_.check)};
  }

  std::optional<Found> FindIgnoredFailure() const {
    const uint64_t work = result_.fabric.bytes_placed;
    if (norm_ == nullptr || fired_.empty() || !Judges(result_.program.host) ||
        !result_.program.succeeded() || work >= norm_->work.value_or(0) ||
        HarmedUnreliableTraffic())
      return std::nullopt;
    return Found{
        ViolationKind::kIgnoredFailure,
        Format("the program exited 0, though only %" PRIu64 " of %" PRIu64 " bytes were delivered",
               work, *norm_->work),
        "the program exited with success" + LastWords(outcome_.program_output)};
  }

  std::optional<Found> FindNeedlessFailure() const {
    const ProcessEnd* failed = FirstProcess(
        result_, [&](const ProcessEnd& end) { return Judges(end.host) && Failed(end); });
    if (failed == nullptr || !Recoverable()) return std::nullopt;
    const std::string what = result_.unready.empty()
                                 ? NameOf(*failed, result_) + " " + HowItEnded(*failed)
                                 : result_.unready;
    return Found{
        ViolationKind::kNeedlessFailure,
        what + (fired_.empty() ? ", with no fault at all" : ", though every fault was recoverable"),
        what + LastWords(failed == &result_.program ? outcome_.program_output
                                                    : outcome_.server_output)};
  }

  const Request& request_;
  const Norm* norm_;
  const Order& order_;
  const Outcome& outcome_;
  const RunResult& result_;
  const std::vector<sim::Rule>& fired_;
};

std::string OutcomeOf(const RunResult& result) {
  if (result.timed_out) return "timeout";
  if (WIFSIGNALED(result.program.wait_status)) return "killed";
  return FirstProcess(result, Failed) == nullptr ? "ok" : "failed";
}

}  // namespace

Norm Norm::From(const Request& request, const search::Trial& trial, std::span<const Outcome> runs) {
  const RunResult& first = runs.front().result;
  Norm norm{.reference = {trial},
            .work = first.fabric.bytes_placed,
            .unreliable = first.fabric.unreliable};
  sim::Census& census = norm.reference.census;
  census.parts = first.fabric.parts_in_use;
  for (const wire::HostStatus& host : first.fabric.hosts) census.hosts.push_back(host.name);
  for (const wire::EventCount& events : first.fabric.events)
    census.sites.push_back(
        {{.trigger = events.trigger, .host = events.host, .call = events.call}, events.count});
  if (first.repeatability) {
    std::ranges::copy_if(first.repeatability->points, std::back_inserter(norm.reference.points),
                         IsUnderTest);
  }

  Duration longest{};
  for (const Outcome& run : runs) {
    longest = std::max({longest, run.result.elapsed, run.result.probe_time});
    if (run.result.fabric.bytes_placed != first.fabric.bytes_placed) norm.work.reset();
    if (std::ranges::any_of(run.result.servers, &ProcessEnd::ended_by_us)) norm.servers_end = false;
    for (const wire::Finding& report : run.result.fabric.findings)
      norm.reports.insert(CauseOfReport(report));
  }
  norm.limit = request.timeout.value_or(
      std::chrono::ceil<std::chrono::seconds>(kTimeFactor * longest + kSpareTime));
  return norm;
}

search::Judgement JudgeTrial(const Request& request, const Norm* norm, const Order& order,
                             const Outcome& outcome) {
  const search::Trial& trial = order.trial;
  const RunResult& result = outcome.result;
  search::Judgement judgement{.outcome = OutcomeOf(result)};
  for (const sim::Rule& rule : trial.rules) {
    if (std::ranges::count(result.fabric.fired_rules, ToString(rule)) != 0)
      judgement.fired.push_back(rule);
  }
  if (result.repeatability && trial.schedule) {
    for (const uint32_t place : result.repeatability->switches_made)
      judgement.switches.push_back(trial.schedule->at(place));
  }
  const std::optional<Found> found =
      Examiner(request, norm, order, outcome, judgement.fired).FirstViolation();
  if (!found) return judgement;
  judgement.violation = {.kind = found->kind,
                         .message = EscapeBytes(found->message),
                         .seed = trial.seed,
                         .rules = judgement.fired,
                         .nic = trial.nic};
  judgement.cause = CauseOf(found->kind, EscapeBytes(found->gist));
  judgement.evidence = {{"waits", result.fabric.waits},
                        {"threads", WithoutBareFrames(result.threads)},
                        {"stack", found->stack},
                        {"output", LastLines(outcome.program_output)},
                        {"server_output", LastLines(outcome.server_output)}};
  if (result.repeatability) {
    judgement.evidence["escapes"] = result.repeatability->escapes;
    judgement.steps = result.repeatability->steps;
  }
  return judgement;
}

bool ShowsThatWorkVaries(const Norm& norm, const search::Judgement& judgement,
                         const RunResult& result) {
  return judgement.fired.empty() && !judgement.violation && result.program.succeeded() &&
         result.fabric.bytes_placed < norm.work.value_or(0);
}

}  // namespace simverbs::tools::runner
