// Names the part that was cut off for whole steps of the load, and was back before its end. It is
// the one that most of the stopped flows cross, in steps in which no flow got through it.
#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "blame.h"
#include "dropouts.h"
#include "findings.h"
#include "lossy_parts.h"
#include "simverbs/text/format.h"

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

bool WroteNothing(const LoadResult& flow) { return flow.gbps == 0; }

// An outage also strikes the flows at its two ends: one gets stuck, and another connects late.
bool WasHindered(const LoadResult& flow) {
  return WroteNothing(flow) || flow.was_stuck || flow.seconds_of_rate() < 0.75 * flow.seconds;
}

Flows HinderedFlows(const Findings& findings) {
  Flows flows;
  for (const auto& [key, load] : findings.table.loads()) {
    if (load.to && WasHindered(load) && findings.idle_flows.WasNearAnOutage(key.second, load))
      flows.push_back({key.second, *load.to, &load});
  }
  return flows;
}

std::map<Part, Flows> ByPart(const Table& table, const Flows& flows) {
  std::map<Part, Flows> by_part;
  for (const Loss& each : flows) {
    for (const Part& part : PartsOf(table, each)) by_part[part].push_back(each);
  }
  return by_part;
}

// For each part, those of the flows that cross it in a step in which all its flows were struck.
std::map<Part, Flows> ByStruckPart(const Table& table, const Flows& flows,
                                   bool (*was_struck)(const LoadResult&)) {
  std::set<std::pair<uint32_t, Part>> working;  // By step.
  for (const auto& [key, load] : table.loads()) {
    if (!load.to || was_struck(load)) continue;
    for (const Part& part : PartsOf(table, {key.second, *load.to}))
      working.emplace(load.step, part);
  }
  std::map<Part, Flows> by_part = ByPart(table, flows);
  for (auto& [part, own] : by_part) {
    std::erase_if(own, [&, crossed = part](const Loss& each) {
      return working.contains({each.flow->step, crossed});
    });
  }
  return by_part;
}

std::map<std::pair<uint32_t, uint32_t>, Flows> ByTheirNodes(const Flows& flows) {
  std::map<std::pair<uint32_t, uint32_t>, Flows> paths;
  for (const Loss& each : flows) paths[std::minmax(each.from.node, each.to.node)].push_back(each);
  return paths;
}

struct Candidate {
  Part part{};
  Flows stopped{};
  Flows hindered{};  // The stopped ones too.
  bool has_other_signs = false;
  bool let_nothing_through = true;
};

// Those with the most stopped flows come first.
std::vector<Candidate> Candidates(const Findings& findings, const Flows& flows) {
  const Table& table = findings.table;
  std::map<Part, Flows> hindered = ByStruckPart(table, HinderedFlows(findings), WasHindered);
  std::vector<Candidate> candidates;
  for (const auto& [part, stopped] : ByStruckPart(table, flows, WroteNothing)) {
    if (stopped.empty()) continue;
    const Suspect suspect = SuspectAt(table, part.first, part.second, stopped);
    candidates.push_back({part, stopped, hindered[part], findings.Has(suspect)});
  }
  // Nodes that are cut off together still reach each other.
  for (const auto& [part, stopped] : ByPart(table, flows)) {
    if (!IsShared(part.first) && ByTheirNodes(stopped).size() >= PeersToNameANode(table.shape()))
      candidates.push_back({part, stopped, stopped, false, false});
  }
  std::ranges::stable_sort(candidates, std::greater(), [](const Candidate& each) {
    const int narrowness = -static_cast<int>(each.part.first);
    return std::tuple(each.stopped.size(), each.let_nothing_through, each.has_other_signs,
                      narrowness, each.hindered.size());
  });
  return candidates;
}

Finding FindingFor(const Flows& flows) {
  std::set<uint32_t> steps;
  for (const Loss& each : flows) steps.insert(each.flow->step);
  return {kCutOff,
          absl::StrFormat("it was cut off for a while: in %s of the load, %s got no answer",
                          Count(steps.size(), "step"), Count(flows.size(), "flow")),
          kWhereToLookForACutOff};
}

// Empty unless the node's stopped flows were with just two peers.
std::string DoubtAboutPeers(const Table& table, uint32_t node, const Flows& flows) {
  std::vector<std::string> peers;
  for (const auto& [ends, own] : ByTheirNodes(flows))
    peers.push_back(table.node(ends.first != node ? ends.first : ends.second).name);
  if (peers.size() != 2) return "";
  return "; it would look the same if " + peers[0] + " and " + peers[1] +
         " had been cut off together";
}

void AddPaths(Findings& findings, const Flows& flows) {
  for (const auto& [nodes, own] : ByTheirNodes(flows)) {
    Suspect path{.kind = Suspect::Kind::kPair, .node = nodes.first, .peer = nodes.second};
    const std::vector<uint32_t> rails = PartsInCommon(findings.table, PartKind::kRail, own);
    if (findings.table.shape().rails > 1 && !rails.empty()) path.rail = rails[0];
    findings.AddFor(path, FindingFor(own));
  }
}

// On a lossless fabric, what a suspect does not take blocks other flows of its rail. A ping needs
// more round trips than a connection's set-up, so one that came back in time shows no such queue.
// This gives the first step in which each rail was blocked.
std::map<uint32_t, uint32_t> BlockedRails(const Findings& findings) {
  std::map<uint32_t, uint32_t> first_steps;
  for (const auto& [key, load] : findings.table.loads()) {
    if (!load.to || load.was_unanswered || !findings.WasSuspect(*load.to)) continue;
    if (WroteNothing(load) || 1e-6 * load.max_ping_us > load.seconds)
      first_steps.emplace(load.to->rail, load.step);
  }
  return first_steps;
}

}  // namespace

void AddStandstills(Findings& findings) {
  std::map<Nic, Finding> by_place;
  for (const Nic nic : findings.table.Nics()) {
    const double seconds = SecondsOfStandstill(findings.table, nic.node);
    if (seconds == 0) continue;
    by_place[nic] = {kCutOff, absl::StrFormat("it stood still for %.3g s or more", seconds),
                     "Look for what stopped or starved its process, and in the host's kernel log."};
  }
  findings.SetAside(by_place);
}

void AddOutageFindings(Findings& findings) {
  const Table& table = findings.table;
  Flows flows = findings.idle_flows.stopped;
  const std::map<uint32_t, uint32_t> blocked_rails = BlockedRails(findings);
  std::erase_if(flows, [&](const Loss& each) {
    const auto blocked = blocked_rails.find(each.from.rail);
    if (blocked != blocked_rails.end() && blocked->second <= each.flow->step) return true;
    return findings.WasSuspect(each.from) || findings.WasSuspect(each.to) ||
           findings.CrossesSuspectUplinks(each.from, each.to);
  });
  if (flows.empty()) return;
  std::set<Part> accused;
  const auto is_explained = [&](const Loss& each) {
    return std::ranges::any_of(PartsOf(table, each),
                               [&](const Part& part) { return accused.contains(part); });
  };
  for (Candidate& each : Candidates(findings, flows)) {
    std::erase_if(each.stopped, is_explained);
    std::erase_if(each.hindered, is_explained);
    // The flows of one path cannot tell its parts apart.
    if (each.stopped.empty() || (ByTheirNodes(each.hindered).size() < 2 && !each.has_other_signs))
      continue;
    accused.insert(each.part);
    const Suspect suspect = SuspectAt(table, each.part.first, each.part.second, each.stopped);
    Finding finding = FindingFor(each.stopped);
    if (suspect.node && !each.has_other_signs)
      finding.why += DoubtAboutPeers(table, *suspect.node, each.stopped);
    findings.AddFor(suspect, finding);
  }
  std::erase_if(flows, is_explained);
  AddPaths(findings, flows);
}

}  // namespace simverbs::mesh
