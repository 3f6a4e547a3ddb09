// Names the part that was cut off for whole steps of the load, and was back before its end. It is
// the one that most of the stopped flows cross, in steps in which no flow got through it.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "blame.h"
#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

struct Part {
  // Of two parts that explain as much, the earlier kind is named.
  enum Kind : uint8_t { kNic, kNode, kAllUplinks, kUplinks, kSwitch, kRail };

  bool operator<(const Part& other) const {
    return std::tie(kind, index, rail) < std::tie(other.kind, other.index, other.rail);
  }

  Kind kind = kNic;
  uint32_t index = 0;  // Of the node or the switch.
  uint32_t rail = 0;   // A node or a switch may have several, so it has none.
};

std::set<Part> PartsBetween(const Table& table, Nic from, Nic to) {
  std::set<Part> parts = {{Part::kRail, 0, from.rail}};
  const bool crosses_uplinks = table.CrossesUplinks(from, to);
  if (crosses_uplinks) parts.insert({Part::kAllUplinks, 0, from.rail});
  for (const Nic end : {from, to}) {
    parts.insert({{Part::kNic, end.node, end.rail}, {Part::kNode, end.node}});
    if (table.SwitchOf(end)) parts.insert({Part::kSwitch, *table.SwitchOf(end)});
    if (crosses_uplinks) parts.insert({Part::kUplinks, *table.SwitchOf(end)});
  }
  return parts;
}

Finding FindingFor(const std::vector<IdleFlow>& flows) {
  std::set<uint32_t> steps;
  for (const IdleFlow& flow : flows) steps.insert(flow.step);
  return {"cut-off",
          absl::StrFormat("it was cut off for a while: in %s of the load, its %s wrote nothing",
                          Count(steps.size(), "step"), Count(flows.size(), "flow")),
          kWhereToLookForACutOff};
}

class OutageAnalysis {
 public:
  OutageAnalysis(Findings& findings, std::vector<IdleFlow> flows)
      : findings_(findings),
        table_(findings.table),
        flows_(std::move(flows)),
        late_nics_(NicsThatMissedSteps(table_)) {}

  void Run() {
    for (const auto& [part, flows] : Candidates()) {
      std::vector<IdleFlow> open = flows;
      std::erase_if(open, [&](const IdleFlow& flow) { return IsExplained(flow); });
      // The flows of one path cannot tell its parts apart.
      if (ByPath(open).size() >= (HasOtherSigns(part) ? 1 : 2)) Accuse(part, FindingFor(open));
    }
    findings_.AddForNics(nics_);
    if (!rails_.empty()) findings_.AddForRails(rails_);
    std::erase_if(flows_, [&](const IdleFlow& flow) { return IsExplained(flow); });
    for (const auto& [ends, flows] : ByPath(flows_)) {
      Suspect path{.kind = Suspect::Kind::kPair, .node = ends.first, .peer = ends.second};
      const uint32_t rail = flows[0].from.rail;
      const auto is_on_it = [&](const IdleFlow& flow) { return flow.from.rail == rail; };
      if (table_.shape().rails > 1 && std::ranges::all_of(flows, is_on_it)) path.rail = rail;
      findings_.AddFor(path, FindingFor(flows));
    }
  }

 private:
  using Candidate = std::pair<Part, std::vector<IdleFlow>>;

  using Paths = std::map<std::pair<uint32_t, uint32_t>, std::vector<IdleFlow>>;  // By their nodes.

  static Paths ByPath(const std::vector<IdleFlow>& flows) {
    Paths paths;
    for (const IdleFlow& flow : flows)
      paths[std::minmax(flow.from.node, flow.to.node)].push_back(flow);
    return paths;
  }

  // A host that freezes misses steps, and a link that goes down is counted.
  bool HasOtherSigns(const Part& part) const {
    if (part.kind != Part::kNic && part.kind != Part::kNode) return false;
    const Nic nic{part.index, part.rail};
    return late_nics_.contains(nic) || ValueOf(CountersOf(table_, nic), Signal::kLinkErrors) != 0;
  }

  // Each part with the flows that it may have stopped, from the one with the most on.
  std::vector<Candidate> Candidates() const {
    std::set<std::pair<uint32_t, Part>> working;  // By step.
    for (const auto& [key, load] : table_.loads()) {
      if (load.gbps == 0 || !load.to) continue;
      for (const Part& part : PartsBetween(table_, key.second, *load.to))
        working.emplace(load.step, part);
    }
    std::map<Part, std::vector<IdleFlow>> stopped;
    for (const IdleFlow& flow : flows_) {
      for (const Part& part : PartsBetween(table_, flow.from, flow.to)) {
        if (!working.contains({flow.step, part})) stopped[part].push_back(flow);
      }
    }
    std::vector<Candidate> candidates(stopped.begin(), stopped.end());
    std::ranges::stable_sort(candidates, std::greater(),
                             [](const Candidate& each) { return each.second.size(); });
    return candidates;
  }

  bool IsExplained(const IdleFlow& flow) const {
    return std::ranges::any_of(PartsBetween(table_, flow.from, flow.to),
                               [&](const Part& part) { return accused_.contains(part); });
  }

  // NICs and rails are held back, as all those of a node or a fabric make one suspect.
  void Accuse(const Part& part, const Finding& finding) {
    accused_.insert(part);
    switch (part.kind) {
      case Part::kNic: nics_[{part.index, part.rail}] = finding; break;
      case Part::kNode:
        findings_.AddFor({.kind = Suspect::Kind::kNode, .node = part.index}, finding);
        break;
      case Part::kAllUplinks: findings_.AddFor({.kind = Suspect::Kind::kUplink}, finding); break;
      case Part::kUplinks: findings_.AddFor(UplinksOf({part.index}), finding); break;
      case Part::kSwitch:
        findings_.AddFor({.kind = Suspect::Kind::kSwitch, .switch_index = part.index}, finding);
        break;
      case Part::kRail: rails_[part.rail] = finding; break;
    }
  }

  Findings& findings_;
  const Table& table_;
  std::vector<IdleFlow> flows_;
  const std::set<Nic> late_nics_;
  std::set<Part> accused_;
  std::map<Nic, Finding> nics_;
  std::map<uint32_t, Finding> rails_;
};

}  // namespace

bool AddOutageFindings(Findings& findings) {
  std::vector<IdleFlow> flows = IdleFlows(findings.table);
  std::erase_if(flows, [&](const IdleFlow& flow) {
    return !flow.was_stopped || findings.WasSuspect(flow.from) || findings.WasSuspect(flow.to) ||
           findings.CrossesSuspectUplinks(flow.from, flow.to);
  });
  if (flows.empty()) return false;
  OutageAnalysis(findings, std::move(flows)).Run();
  return true;
}

}  // namespace simverbs::mesh
