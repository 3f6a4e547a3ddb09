#include "simverbs/mesh/verdict.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

// "n1, n4 and 3 more".
std::string FirstFew(const std::vector<std::string>& names) {
  constexpr size_t kMostNamed = 4;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostNamed); ++i)
    text += (i == 0 ? "" : ", ") + names[i];
  return names.size() > kMostNamed
             ? absl::StrFormat("%s and %u more", text, names.size() - kMostNamed)
             : text;
}

// The NICs for which `has(nic, port)` holds, among those that have a line with their counters.
template <typename Has>
std::vector<std::string> NicsWhere(const Table& table, Has has) {
  std::vector<std::string> names;
  for (const auto& [nic, port] : table.ports()) {
    if (has(table.nic(nic), port.counters)) names.push_back(table.NameOf(nic));
  }
  return names;
}

std::string UnreadCounters(const Table& table) {
  const std::vector<std::string> names =
      NicsWhere(table, [](const NicInfo& /*nic*/, const protocol::PortChange& port) {
        return !port.counts_retransmissions && !port.counts_link_errors;
      });
  return names.empty() ? "" : "no error counter could be read on " + FirstFew(names);
}

std::string HiddenLinkErrors(const Table& table) {
  const std::vector<std::string> names =
      NicsWhere(table, [](const NicInfo& nic, const protocol::PortChange& /*port*/) {
        return nic.hides_link_errors;
      });
  if (names.empty()) return "";
  return "`ethtool -S` shows no counter of the link's errors on " + FirstFew(names) +
         ", so a bad cable shows only by its retransmissions";
}

// That may be meant, as with a new card in an older server, so it makes no suspect by itself.
std::string NarrowSlots(const Table& table) {
  const std::vector<std::string> names =
      NicsWhere(table, [](const NicInfo& nic, const protocol::PortChange& /*port*/) {
        return nic.pcie.lanes != 0 && IsBelow(nic.pcie, nic.best_pcie);
      });
  if (names.empty()) return "";
  return "the PCIe link is below what the card can do on " + FirstFew(names) +
         ", as `rping --list-devices` shows there";
}

// Rails may be meant to differ, but a switch with a wrong port profile looks the same.
std::string UnequalRails(const Table& table) {
  if (table.bandwidths().size() < 2) return "";
  const double fastest = table.bandwidths().rbegin()->first;
  std::vector<std::string> slower;
  for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
    if (table.link_gbps(rail) < fastest)
      slower.push_back(absl::StrFormat("rail %u at %g Gb/s", rail, table.link_gbps(rail)));
  }
  return absl::StrFormat("not all rails have links of %g Gb/s: %s", fastest, FirstFew(slower));
}

std::string SmallWrites(const Table& table) {
  const Workload& workload = table.workload();
  if (!workload.has_small_writes()) {
    for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
      if (table.CanFillALink(rail)) continue;
      return absl::StrFormat(
          "a queue of %u bytes may not fill a link with such long round trips, so the rates are "
          "not compared with the links'; give a larger --txdepth to test that",
          workload.queued_bytes);
    }
    return "";
  }
  return absl::StrFormat(
      "WRITEs of %u bytes may not fill a link, so the rates are not compared with the links'%s; "
      "leave out -S to test that",
      workload.smallest_write_bytes, table.bandwidth().threshold == 0 ? " or with each other" : "");
}

// Where the pairs alone cannot show whether some of them are too slow.
std::vector<std::string> DoubtsAboutNorms(const Table& table) {
  const auto few_are_better = [](const std::string& few, const std::string& rest,
                                 const char* flag) {
    return absl::StrFormat(
        "a few NICs %s with each other, where %s is typical; either they share a switch that the "
        "hosts file does not name, or all the others are slow, which %s can decide",
        few, rest, flag);
  };
  std::vector<std::string> lines;
  const Norm& pings = table.latency();
  if (pings.is_widened)
    lines.push_back(
        absl::StrFormat("the pings vary so much that only one over %.0f us is an outlier; "
                        "--outlier-latency sets the margin",
                        pings.threshold));
  if (pings.best_of_a_few != 0)
    lines.push_back(few_are_better(absl::StrFormat("have pings of %.1f us", pings.best_of_a_few),
                                   absl::StrFormat("%.1f us", pings.typical), "--max-latency"));
  for (const auto& [link_gbps, norm] : table.bandwidths()) {
    if (norm.is_widened)
      lines.push_back("the rates vary so much that only one under " + GigabitsText(norm.threshold) +
                      " is an outlier; --outlier-bandwidth sets the margin");
    if (norm.best_of_a_few != 0)
      lines.push_back(few_are_better("reach " + GigabitsText(norm.best_of_a_few),
                                     GigabitsText(norm.typical), "--min-bandwidth"));
  }
  return lines;
}

std::string MissedSteps(const Table& table) {
  std::set<Nic> nics;
  for (const auto& [key, load] : table.loads()) {
    if (load.was_missed) nics.insert(key.second);
  }
  if (nics.empty()) return "";
  // A NIC also takes a step as missed if its target has left.
  for (uint32_t node = 0; node < table.shape().nodes; ++node) {
    if (table.node(node).spoke && FellSilent(table, node))
      return "the load is incomplete, because " + table.node(node).name + " fell silent";
  }
  std::vector<std::string> names;
  names.reserve(nics.size());
  for (const Nic nic : nics) names.push_back(table.NameOf(nic));
  return "steps of the load were missed by " + FirstFew(names) +
         ", which stood still or could not start with the others";
}

std::string LateStarts(const Table& table) {
  if (table.late_nics().empty()) return "";
  std::vector<std::string> names;
  for (const Nic nic : table.late_nics()) names.push_back(table.NameOf(nic));
  return "flows of the load are left out, because " + FirstFew(names) +
         " began after their peers; the messages that agree on a start were lost or held up";
}

// `what` is such as "wrote nothing".
std::string FlowsThat(const char* what, const Table& table, const std::vector<Loss>& flows) {
  std::vector<std::string> names;
  names.reserve(flows.size());
  for (const Loss& flow : flows)
    names.push_back(table.NameOf(flow.from) + " to " + table.NameOf(flow.to));
  return absl::StrFormat("%s of the load %s in a step of %g ms (%s)", Count(names.size(), "flow"),
                         what, 1000 * flows.back().flow->seconds, FirstFew(names));
}

// What the merge was not told. Some of the lines may be empty.
std::vector<std::string> Gaps(const Table& table, uint64_t damaged_lines) {
  std::vector<std::string> gaps;
  if (damaged_lines != 0)
    gaps.push_back("left out " + Count(damaged_lines, "line") + " that came cut off or damaged");
  std::vector<std::string> names;
  for (const uint32_t node : table.run_log().NodesThatLackLines())
    names.push_back(table.node(node).name);
  if (!names.empty()) gaps.push_back("lines are missing from " + FirstFew(names));
  names.clear();
  for (uint32_t node = 0; node < table.shape().nodes; ++node) {
    if (table.node(node).interrupted) names.push_back(table.node(node).name);
  }
  if (!names.empty()) gaps.push_back("a signal interrupted the run on " + FirstFew(names));
  gaps.push_back(MissedSteps(table));
  gaps.push_back(LateStarts(table));
  return gaps;
}

std::vector<std::string> StrictProblems(const Verdict& verdict) {
  const Table& table = verdict.table;
  std::vector<std::string> problems;
  if (!verdict.suspects.empty()) problems.push_back(Count(verdict.suspects.size(), "suspect"));
  if (const uint64_t outliers = table.count(PairState::kOutlier))
    problems.push_back(Count(outliers, "outlier"));
  std::vector<std::string> unheard;
  std::vector<std::string> with_errors;
  for (const Nic nic : table.Nics()) {
    const auto port = table.ports().find(nic);
    if (port == table.ports().end()) {
      unheard.push_back(table.NameOf(nic));
    } else if (const std::string moved = Listed(port->second.counters.moved, Signal::kErrors);
               !moved.empty()) {
      with_errors.push_back(table.NameOf(nic) + " (" + moved + ")");
    }
  }
  if (!with_errors.empty()) problems.push_back("error counters moved on " + FirstFew(with_errors));
  if (!unheard.empty())
    problems.push_back("the line with the counters is missing for " + FirstFew(unheard));
  return problems;
}

std::string OldErrors(const Table& table) {
  std::vector<std::string> nics;
  for (const Nic nic : table.Nics()) {
    const std::string errors = Listed(table.nic(nic).old_errors, Signal::kLinkErrors, "");
    if (!errors.empty()) nics.push_back(table.NameOf(nic) + " (" + errors + ")");
  }
  return nics.empty() ? "" : "links had errors before the run, on " + FirstFew(nics);
}

}  // namespace

std::vector<std::pair<Nic, Nic>> FlappingPairs(const Table& table) {
  std::vector<std::pair<Nic, Nic>> pairs;
  for (const auto& [pair, failures] : table.failures()) {
    if (table.IsFlapping(table.at(pair.first, pair.second))) pairs.push_back(pair);
  }
  return pairs;
}

Verdict::Verdict(const Table& table, const VerdictOptions& options, uint64_t damaged_lines)
    : table(table),
      simulated(options.simulated),
      strict(options.strict),
      command(options.command),
      load(SummariseLoad(table)),
      problems(table.UncheckedLimits()) {
  const IdleFlows idle = FindIdleFlows(table);
  suspects = FindSuspects(table, idle);
  for (const auto& [nic, port] : table.ports()) {
    if (!port.missed_limit.empty())
      problems.push_back(table.node(nic.node).name + ": " + port.missed_limit);
  }
  for (const auto& [key, result] : table.loads()) {
    if (result.to && result.ending.outcome != protocol::Outcome::kOk)
      problems.push_back(absl::StrFormat(
          "under %s load, %s to %s failed: %s", std::string(Name(result.pattern)),
          table.NameOf(key.second), table.NameOf(*result.to), result.ending.message));
  }
  if (table.foreign_lines() != 0)
    problems.push_back("left out " + Count(table.foreign_lines(), "line") +
                       " of a run with another hosts file, or another --cross-rail");
  if (std::string why = table.WhySeveralClusters(); !why.empty()) problems.push_back(why);

  if (!idle.stopped.empty()) problems.push_back(FlowsThat("got no answer", table, idle.stopped));

  warnings = Gaps(table, damaged_lines);
  if (!idle.doubtful.empty())
    warnings.push_back(FlowsThat("wrote nothing", table, idle.doubtful) +
                       "; try a longer --duration");
  if (!idle.stalled.empty())
    warnings.push_back(FlowsThat("stalled", table, idle.stalled) +
                       "; look for a link or a host that was down for a moment");
  warnings.push_back(UnreadCounters(table));
  // A simulated node that was paused begins late.
  if (!simulated)
    warnings.push_back(
        table.run_log().WhyApart([&](uint32_t node) { return table.node(node).name; }));
  std::erase(warnings, "");
  if (strict) {
    for (const std::string& line : StrictProblems(*this)) problems.push_back("--strict: " + line);
    for (const std::string& line : std::exchange(warnings, {}))
      problems.push_back("--strict: " + line);
  }
  warnings.push_back(table.run_log().WhyRepeated());
  warnings.push_back(HiddenLinkErrors(table));
  warnings.push_back(UnequalRails(table));
  warnings.push_back(SmallWrites(table));
  warnings.push_back(NarrowSlots(table));
  warnings.push_back(OldErrors(table));
  for (std::string& line : DoubtsAboutNorms(table)) warnings.push_back(std::move(line));
  std::erase(warnings, "");
}

bool Verdict::passed() const {
  if (std::ranges::count(suspects, PairState::kFailed, &Suspect::worst) != 0) return false;
  return table.count(PairState::kOk) + table.count(PairState::kOutlier) == table.shape().pairs() &&
         problems.empty();
}

}  // namespace simverbs::mesh
