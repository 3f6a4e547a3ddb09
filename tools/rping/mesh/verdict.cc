#include "mesh/verdict.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "simverbs/output/files.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::tools::rping {

using mesh::PairState;

MeshVerdict::MeshVerdict(const mesh::Table& table, bool simulated)
    : table(table), simulated(simulated), suspects(FindSuspects(table)) {
  for (const auto& [nic, port] : table.ports()) {
    if (!port.missed_limit.empty())
      problems.push_back(table.node(nic.node).name + ": " + port.missed_limit);
  }
  if (table.foreign_lines() != 0)
    problems.push_back("left out " + Count(table.foreign_lines(), "line") +
                       " of a run with another hosts file, or another --cross-rail");
}

bool MeshVerdict::passed() const {
  return table.count(PairState::kOk) + table.count(PairState::kOutlier) == table.shape().pairs() &&
         problems.empty();
}

std::vector<std::string> MeshVerdict::Totals() const {
  const mesh::Shape& shape = table.shape();
  std::string pairs =
      absl::StrFormat("%s, %s, %s: %u ok", Count(shape.nodes, "node"), Count(shape.rails, "rail"),
                      Count(shape.pairs(), "pair"), table.count(PairState::kOk));
  for (const auto& [state, words] : {std::pair(PairState::kFailed, "failed"),
                                     std::pair(PairState::kMissedLimit, "missed a limit"),
                                     std::pair(PairState::kOutlier, "passed as outliers"),
                                     std::pair(PairState::kUnreported, "not reported")}) {
    if (table.count(state) != 0)
      absl::StrAppendFormat(&pairs, ", %u %s", table.count(state), words);
  }
  if (table.latency().typical == 0) return {pairs};
  std::string typical = absl::StrFormat("typical: %.2f us for a ping", table.latency().typical);
  if (table.bandwidth().typical != 0) typical += ", " + RateText(1e9 * table.bandwidth().typical);
  return {pairs, typical + (simulated ? " (modelled)" : "")};
}

void Print(const MeshVerdict& verdict) {
  constexpr size_t kMostShown = 10;
  absl::PrintF("--- mesh: %s ---\n",
               Paint(stdout, verdict.passed(), verdict.passed() ? "ok" : "failed"));
  for (const std::string& line : verdict.Totals()) absl::PrintF("%s\n", line);
  for (size_t i = 0; i < std::min(verdict.suspects.size(), kMostShown); ++i) {
    const mesh::Suspect& suspect = verdict.suspects[i];
    absl::PrintF("\nsuspect: %s\n  why:    %s\n", Paint(stdout, false, suspect.title), suspect.why);
    for (const std::string& line : suspect.evidence) absl::PrintF("  seen:   %s\n", line);
    absl::PrintF("  check:  %s\n", suspect.advice);
  }
  if (verdict.suspects.size() > kMostShown)
    absl::PrintF("\nand %s, which --json and --html have\n",
                 Count(verdict.suspects.size() - kMostShown, "more suspect"));

  const auto moved = std::ranges::count_if(
      verdict.table.ports(), [](const auto& port) { return !port.second.counters.moved.empty(); });
  if (moved != 0)
    absl::PrintF("\ncounters that mean trouble moved on %s; --json and --html list them\n",
                 Count(moved, "port"));
  FlushStandardOutput();
  for (const std::string& warning : verdict.warnings)
    absl::FPrintF(stderr, "rping: warning: %s\n", warning);
  for (size_t i = 0; i < std::min(verdict.problems.size(), kMostShown); ++i)
    absl::FPrintF(stderr, "rping: %s\n", verdict.problems[i]);
  if (verdict.problems.size() > kMostShown)
    absl::FPrintF(stderr, "rping: and %s\n",
                  Count(verdict.problems.size() - kMostShown, "more problem"));
}

}  // namespace simverbs::tools::rping
