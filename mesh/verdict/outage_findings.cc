// Names the part that was cut off for whole steps of the load, and was back before its end. It is
// the one that most of the stopped flows cross, in steps in which no flow got through it.
#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "blame.h"
#include "dropouts.h"
#include "findings.h"
#include "lossy_parts.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

using Part = std::pair<PartKind, uint32_t>;
using Flows = std::vector<Loss>;

std::vector<Part> PartsOf(const Table& table, const Loss& flow) {
  std::vector<Part> parts;
  for (const PartKind kind : kPartKinds) {
    ForEachPart(table, kind, flow, [&](uint32_t part, bool /*has_sender*/, bool /*has_receiver*/) {
      parts.emplace_back(kind, part);
    });
  }
  return parts;
}

// Each part with the flows that it may have stopped. Those with the most come first, and of those
// the narrowest.
std::vector<std::pair<Part, Flows>> Candidates(const Table& table, const Flows& flows) {
  std::set<std::pair<uint32_t, Part>> working;  // By step.
  for (const auto& [key, load] : table.loads()) {
    if (load.gbps == 0 || !load.to) continue;
    for (const Part& part : PartsOf(table, {key.second, *load.to}))
      working.emplace(load.step, part);
  }
  std::map<Part, Flows> stopped;
  for (const Loss& each : flows) {
    for (const Part& part : PartsOf(table, each)) {
      if (!working.contains({each.flow->step, part})) stopped[part].push_back(each);
    }
  }
  std::vector<std::pair<Part, Flows>> candidates(stopped.begin(), stopped.end());
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const auto& candidate) { return candidate.second.size(); });
  return candidates;
}

std::map<std::pair<uint32_t, uint32_t>, Flows> ByTheirNodes(const Flows& flows) {
  std::map<std::pair<uint32_t, uint32_t>, Flows> paths;
  for (const Loss& each : flows) paths[std::minmax(each.from.node, each.to.node)].push_back(each);
  return paths;
}

// A host that freezes misses steps, and a link that goes down is counted.
std::set<uint32_t> NodesWithOtherSigns(const Table& table) {
  std::set<uint32_t> nodes;
  for (const Nic nic : NicsThatMissedSteps(table)) nodes.insert(nic.node);
  for (const auto& [nic, port] : table.ports()) {
    if (ValueOf(port.counters.moved, Signal::kLinkErrors) != 0) nodes.insert(nic.node);
  }
  return nodes;
}

Finding FindingFor(const Flows& flows) {
  std::set<uint32_t> steps;
  for (const Loss& each : flows) steps.insert(each.flow->step);
  return {"cut-off",
          absl::StrFormat("it was cut off for a while: in %s of the load, %s got no answer",
                          Count(steps.size(), "step"), Count(flows.size(), "flow")),
          kWhereToLookForACutOff};
}

void AddPaths(Findings& findings, const Flows& flows) {
  for (const auto& [nodes, own] : ByTheirNodes(flows)) {
    Suspect path{.kind = Suspect::Kind::kPair, .node = nodes.first, .peer = nodes.second};
    const std::vector<uint32_t> rails = PartsInCommon(findings.table, PartKind::kRail, own);
    if (findings.table.shape().rails > 1 && !rails.empty()) path.rail = rails[0];
    findings.AddFor(path, FindingFor(own));
  }
}

}  // namespace

bool AddOutageFindings(Findings& findings) {
  const Table& table = findings.table;
  Flows flows = FindIdleFlows(table).stopped;
  std::erase_if(flows, [&](const Loss& each) {
    return findings.WasSuspect(each.from) || findings.WasSuspect(each.to) ||
           findings.CrossesSuspectUplinks(each.from, each.to);
  });
  if (flows.empty()) return false;
  const std::set<uint32_t> with_other_signs = NodesWithOtherSigns(table);
  std::set<Part> accused;
  const auto is_explained = [&](const Loss& each) {
    return std::ranges::any_of(PartsOf(table, each),
                               [&](const Part& part) { return accused.contains(part); });
  };
  for (auto& [part, own] : Candidates(table, flows)) {
    std::erase_if(own, is_explained);
    if (own.empty()) continue;
    const Suspect suspect = SuspectAt(table, part.first, part.second, own);
    // The flows of one path cannot tell its parts apart.
    if (ByTheirNodes(own).size() == 1 &&
        !(suspect.node && with_other_signs.contains(*suspect.node)))
      continue;
    accused.insert(part);
    findings.AddFor(suspect, FindingFor(own));
  }
  std::erase_if(flows, is_explained);
  AddPaths(findings, flows);
  return true;
}

}  // namespace simverbs::mesh
