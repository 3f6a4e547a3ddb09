#include "search/exploration.h"

#include <algorithm>
#include <functional>

namespace simverbs::tools::runner {
namespace {

using sim::ViolationKind;

bool IsVoid(const Finding& finding, const Exploration& exploration) {
  return exploration.work_varies && finding.violation.kind == ViolationKind::kIgnoredFailure;
}

bool IsAccepted(const Finding& finding, const Request& request) {
  return request.baseline && request.baseline->Accepts(finding.cause);
}

// A busy machine can cause these, and so can a limit that is a little too short.
bool IsNoise(const Finding& finding) {
  const ViolationKind kind = finding.violation.kind;
  const bool depends_on_timing = kind == ViolationKind::kHang ||
                                 kind == ViolationKind::kNeedlessFailure ||
                                 kind == ViolationKind::kStoppedServing;
  return depends_on_timing && finding.reruns == search::kReruns && finding.came_back == 0;
}

}  // namespace

std::vector<const Finding*> Leading(const Exploration& exploration, const Request& request,
                                    size_t most) {
  std::vector<const Finding*> findings;
  for (const auto& [cause, finding] : exploration.findings) {
    if (!IsVoid(finding, exploration) && !IsAccepted(finding, request))
      findings.push_back(&finding);
  }
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Finding* finding) { return finding->violation.count; });
  std::map<ViolationKind, size_t> seen;
  std::map<const Finding*, size_t> places;
  for (const Finding* finding : findings) places[finding] = seen[finding->violation.kind]++;
  std::ranges::stable_sort(findings, {}, [&](const Finding* finding) { return places[finding]; });
  findings.resize(std::min(findings.size(), most));
  return findings;
}

Conclusion Conclude(const Exploration& exploration, const Request& request) {
  Conclusion result{.report = exploration.totals,
                    .notes = {exploration.notes.begin(), exploration.notes.end()}};
  sim::SearchReport& report = result.report;
  for (const Finding* finding : Leading(exploration, request, sim::SearchReport::kMaxExamples)) {
    (IsNoise(*finding) ? result.unconfirmed : result.examples).push_back(finding);
    if (!IsNoise(*finding)) report.examples.push_back(finding->violation);
  }
  report.causes = 0;
  for (const auto& [cause, finding] : exploration.findings) {
    const bool counts =
        !IsVoid(finding, exploration) && std::ranges::count(result.unconfirmed, &finding) == 0;
    if (counts) result.causes.insert(cause);
    if (counts && IsAccepted(finding, request)) result.accepted.push_back(&finding);
    if (counts && !IsAccepted(finding, request)) {
      ++report.causes;
    } else {
      report.violations -= finding.violation.count;
    }
  }
  if (exploration.work_varies) {
    result.notes.emplace_back(
        "the amount of work varies between runs without faults, so ignored-failure is not judged");
  }

  const bool has_ended_well = !exploration.interrupted && exploration.problem.empty();
  report.complete = has_ended_well && exploration.unreached == 0;
  result.passed = has_ended_well && (report.violations == 0 || !request.outputs.baseline.empty());
  if (request.baseline && report.complete && !exploration.shard) {
    std::ranges::set_difference(request.baseline->causes(), result.causes,
                                std::back_inserter(result.gone));
  }
  return result;
}

}  // namespace simverbs::tools::runner
