#include "text.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "load.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/report.h"
#include "simverbs/output/files.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

// "388 Gb/s", or where the rails differ, "388 Gb/s on links of 400 Gb/s", "194 Gb/s on ...".
std::vector<std::string> Typicals(const std::map<double, Norm>& norms,
                                  std::string (*text_of)(double typical)) {
  std::vector<std::string> texts;
  for (const auto& [link_gbps, norm] : norms) {
    if (norm.typical == 0) continue;
    std::string text = text_of(norm.typical);
    if (norms.size() > 1) absl::StrAppendFormat(&text, " on links of %g Gb/s", link_gbps);
    texts.insert(texts.begin(), text);
  }
  return texts;
}

std::string TypicalLine(const Table& table) {
  const auto ping_text = [](double us) { return absl::StrFormat("%.2f us for a ping", us); };
  const auto rate_text = [](double gbps) { return RateText(1e9 * gbps); };
  std::string line = "typical: " + absl::StrJoin(Typicals(table.latencies(), ping_text), ", ");
  for (const std::string& rate : Typicals(table.bandwidths(), rate_text)) line += ", " + rate;
  return line;
}

std::string FlapsLine(const Table& table) {
  const auto pairs = FlappingPairs(table);
  Failures all = table.failures().at(pairs[0]);
  all.count = 0;
  for (const auto& pair : pairs) {
    const Failures& own = table.failures().at(pair);
    all = {all.count + own.count, std::min(all.first, own.first), std::max(all.last, own.last)};
  }
  return absl::StrFormat("flaps: %s passed at other times, and had %s between %s and %s",
                         Count(pairs.size(), "pair"), Count(all.count, "failure"),
                         MomentText(all.first), MomentText(all.last));
}

}  // namespace

std::string Headline(const Verdict& verdict) {
  if (verdict.suspects.empty()) return verdict.passed() ? "ok" : "failed";
  return (verdict.passed() ? "passed, but with " : "failed, with ") +
         Count(verdict.suspects.size(), "suspect");
}

std::vector<std::string> NicLocations(const Table& table, const Suspect& suspect) {
  constexpr size_t kMostNics = 8;
  const std::vector<Nic> nics = NicsOf(table, suspect);
  std::vector<std::string> lines;
  for (size_t i = 0; i < std::min(nics.size(), kMostNics); ++i) {
    const NicInfo& nic = table.nic(nics[i]);
    std::vector<std::string> parts = {
        nic.device.empty() ? "" : absl::StrFormat("%s port %u", nic.device, nic.port), nic.address,
        nic.switch_name.empty() ? "" : "on " + nic.switch_name};
    std::erase(parts, "");
    if (!parts.empty()) lines.push_back(table.NameOf(nics[i]) + ": " + absl::StrJoin(parts, ", "));
  }
  if (nics.size() > kMostNics && !lines.empty())
    lines.push_back("and " + Count(nics.size() - kMostNics, "more NIC"));
  return lines;
}

std::vector<std::string> Totals(const Verdict& verdict) {
  const Table& table = verdict.table;
  const Shape& shape = table.shape();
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
  std::vector<std::string> lines = {pairs,
                                    TypicalLine(table) + (verdict.simulated ? " (modelled)" : "")};
  if (!FlappingPairs(table).empty()) lines.push_back(FlapsLine(table));
  for (std::string& line : LoadLines(verdict)) lines.push_back(std::move(line));
  return lines;
}

void Print(const Verdict& verdict) {
  constexpr size_t kMostShown = 10;
  absl::PrintF("--- mesh: %s ---\n",
               Paint(stdout, verdict.passed() && verdict.suspects.empty(), Headline(verdict)));
  for (const std::string& line : Totals(verdict)) absl::PrintF("%s\n", line);
  for (size_t i = 0; i < std::min(verdict.suspects.size(), kMostShown); ++i) {
    const Suspect& suspect = verdict.suspects[i];
    absl::PrintF("\nsuspect: %s\n  why:    %s\n", Paint(stdout, false, suspect.title), suspect.why);
    for (const std::string& line : NicLocations(verdict.table, suspect))
      absl::PrintF("  where:  %s\n", line);
    for (const std::string& line : suspect.evidence) absl::PrintF("  seen:   %s\n", line);
    absl::PrintF("  check:  %s\n", suspect.advice);
  }
  if (verdict.suspects.size() > kMostShown)
    absl::PrintF("\nand %s, which --json and --html have\n",
                 Count(verdict.suspects.size() - kMostShown, "more suspect"));

  const auto moved = std::ranges::count_if(verdict.table.ports(), [](const auto& port) {
    return ValueOf(port.second.counters.moved, Signal::kErrors) != 0;
  });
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

}  // namespace simverbs::mesh
