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

std::string CauseOfReport(const wire::Finding& report) {
  return CauseOf(KindOf(report.kind), report.program + " " + report.function + " " + report.text);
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
  Examiner(const Request& request, const Baseline* baseline, const Trial& trial,
           const Outcome& outcome, const Judgement& judgement)
      : request_(request),
        baseline_(baseline),
        trial_(trial),
        outcome_(outcome),
        result_(outcome.result),
        judgement_(judgement) {}

  // A cause comes before its symptoms.
  std::optional<Found> FirstViolation() const {
    if (auto found = FindCrash()) return found;
    if (auto found = FindReport(ViolationKind::kOverrun)) return found;
    if (auto found = FindReport(ViolationKind::kMemory)) return found;
    if (auto found = FindHang()) return found;
    if (auto found = FindWrongResult()) return found;
    if (auto found = FindIgnoredFailure()) return found;
    if (auto found = FindNeedlessFailure()) return found;
    if (auto found = FindReport(ViolationKind::kLeak)) return found;
    return FindReport(ViolationKind::kMisuse);
  }

 private:
  // Whether a fault has struck packets that no transport sends again.
  bool HarmedUnreliableTraffic() const {
    return baseline_ != nullptr && baseline_->unreliable &&
           std::ranges::any_of(judgement_.fired, [](const sim::Rule& rule) {
             return rule.trigger == sim::Trigger::kPacket || LosesPackets(rule);
           });
  }

  // Retry waits are skipped, so a lost packet costs no patience.
  bool Recoverable() const {
    return AllRecoverable(judgement_.fired, kNever, kLongestFault) && !HarmedUnreliableTraffic();
  }

  std::optional<Found> FindCrash() const {
    std::optional<Crash> crash = FindSanitizerReport(outcome_.program_output);
    if (!crash) crash = FindSanitizerReport(outcome_.server_output);
    for (const Crash& noted : result_.crashes) {
      if (!crash && !request_.suppressions.Cover(LineFor(noted))) crash = noted;
    }
    if (crash) return Found{ViolationKind::kCrash, crash->what, crash->what, crash->stack};
    const ProcessEnd* killed = FirstProcess(
        result_, [](const ProcessEnd& end) { return Failed(end) && WIFSIGNALED(end.wait_status); });
    if (killed == nullptr) return std::nullopt;
    const std::string what = NameOf(*killed, result_) + " " + HowItEnded(*killed);
    return Found{ViolationKind::kCrash, what, what};
  }

  bool Counts(const wire::Finding& report) const {
    if (report.is_note() || baseline_->reports.contains(CauseOfReport(report)) ||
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
    if (baseline_ == nullptr) return std::nullopt;
    for (const wire::Finding& report : result_.fabric.findings) {
      if (KindOf(report.kind) == kind && Counts(report))
        return Found{kind, LineFor(report), CauseOfReport(report)};
    }
    return std::nullopt;
  }

  // The last thing that a process said is the best sign of the path that it took.
  static std::string LastOf(const std::vector<std::string>& lines) {
    return lines.empty() ? "" : lines.back();
  }

  std::optional<Found> FindHang() const {
    if (!result_.timed_out) return std::nullopt;
    if (!result_.unready.empty()) return Found{ViolationKind::kHang, result_.unready, "unready"};
    return Found{ViolationKind::kHang,
                 "the program was still running after " + FormatDuration(trial_.limit),
                 LastOf(judgement_.program_output)};
  }

  std::optional<Found> FindWrongResult() const {
    if (!result_.check || result_.check->wait_status == 0) return std::nullopt;
    return Found{ViolationKind::kWrongResult,
                 "the program exited 0, and the check " + HowItEnded(*result_.check),
                 HowItEnded(*result_.check)};
  }

  std::optional<Found> FindIgnoredFailure() const {
    const uint64_t work = result_.fabric.bytes_placed;
    if (baseline_ == nullptr || result_.program.wait_status != 0 ||
        work >= baseline_->work.value_or(0) || HarmedUnreliableTraffic())
      return std::nullopt;
    return Found{
        ViolationKind::kIgnoredFailure,
        Format("the program exited 0, though only %" PRIu64 " of %" PRIu64 " bytes were delivered",
               work, *baseline_->work),
        LastOf(judgement_.program_output)};
  }

  std::optional<Found> FindNeedlessFailure() const {
    const ProcessEnd* failed = FirstProcess(result_, Failed);
    if (failed == nullptr || !Recoverable()) return std::nullopt;
    const std::string what =
        (result_.unready.empty() ? NameOf(*failed, result_) + " " + HowItEnded(*failed)
                                 : result_.unready) +
        (judgement_.fired.empty() ? ", with no fault at all"
                                  : ", though every fault was recoverable");
    return Found{ViolationKind::kNeedlessFailure, what,
                 what + LastOf(failed == &result_.program ? judgement_.program_output
                                                          : judgement_.server_output)};
  }

  const Request& request_;
  const Baseline* baseline_;
  const Trial& trial_;
  const Outcome& outcome_;
  const RunResult& result_;
  const Judgement& judgement_;
};

std::string OutcomeOf(const RunResult& result) {
  if (result.timed_out) return "timeout";
  if (WIFSIGNALED(result.program.wait_status)) return "killed";
  return FirstProcess(result, Failed) == nullptr ? "ok" : "failed";
}

}  // namespace

Baseline Baseline::From(const Request& request, sim::Nic nic, std::span<const Outcome> runs) {
  const wire::Snapshot& first = runs.front().result.fabric;
  Baseline baseline{.trial = {request.settings.seed, nic},
                    .work = first.bytes_placed,
                    .unreliable = first.unreliable};
  for (const wire::HostStatus& host : first.hosts) baseline.census.hosts.push_back(host.name);
  for (const wire::EventCount& events : first.events)
    baseline.census.sites.push_back(
        {{.trigger = events.trigger, .host = events.host, .call = events.call}, events.count});

  Duration longest{};
  for (const Outcome& run : runs) {
    longest = std::max(longest, run.result.elapsed);
    if (run.result.fabric.bytes_placed != first.bytes_placed) baseline.work.reset();
    if (std::ranges::any_of(run.result.servers, &ProcessEnd::ended_by_us))
      baseline.trial.servers_end = false;
    for (const wire::Finding& report : run.result.fabric.findings)
      baseline.reports.insert(CauseOfReport(report));
  }
  baseline.trial.limit = request.timeout.value_or(
      std::chrono::ceil<std::chrono::seconds>(kTimeFactor * longest + kSpareTime));
  return baseline;
}

Judgement JudgeTrial(const Request& request, const Baseline* baseline, const Trial& trial,
                     const Outcome& outcome) {
  const wire::Snapshot& fabric = outcome.result.fabric;
  Judgement judgement{.outcome = OutcomeOf(outcome.result),
                      .waits = fabric.waits,
                      .program_output = LastLines(outcome.program_output),
                      .server_output = LastLines(outcome.server_output)};
  for (const sim::Rule& rule : trial.rules) {
    if (std::ranges::count(fabric.fired_rules, ToString(rule)) != 0)
      judgement.fired.push_back(rule);
  }
  const std::optional<Found> found =
      Examiner(request, baseline, trial, outcome, judgement).FirstViolation();
  if (!found) return judgement;
  judgement.violation = {.kind = found->kind,
                         .message = EscapeBytes(found->message),
                         .seed = trial.seed,
                         .rules = judgement.fired,
                         .nic = trial.nic};
  judgement.cause = CauseOf(found->kind, found->gist);
  judgement.stack = found->stack;
  return judgement;
}

}  // namespace simverbs::tools::runner
