// Each step looks only at the pairs that no earlier suspect explains. So the healthy peers of a bad
// node are left with nothing against them.
#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "blame.h"
#include "dropouts.h"
#include "evidence.h"
#include "findings.h"
#include "losses.h"
#include "lossy_flows.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/suspects.h"

namespace simverbs::mesh {
namespace {

// Fewer nodes than this cannot tell a rail or a node from a single link.
constexpr uint32_t kFewestNodes = 3;
// Beyond so many, or a third of its NICs, scattered troubles are put down to the rail.
constexpr uint32_t kMostCausesOfASmallRail = 3;

class SuspectFinder {
 public:
  explicit SuspectFinder(const Table& table)
      : table_(table), shape_(table.shape()), blame_(table) {}

  std::vector<Suspect> Run(const IdleFlows& idle_flows) {
    BlameSilentNodes();
    BlameFrozenNodes();
    BlameBlockages(table_, blame_);
    // Failures go first, as a cause of failures may have slow pairs beside it, but not the reverse.
    BlamePairs(PairState::kFailed);
    loss_sites_ = LocateLosses(table_, blame_, FlowsThatLostPackets(table_, idle_flows));
    BlameLossSites();
    BlameCongestion(table_, blame_);
    BlamePairs(PairState::kOutlier);
    BlameLinks();
    return WithEvidence(table_, blame_);
  }

  // After Run.
  const std::vector<LossSite>& loss_sites() const { return loss_sites_; }

 private:
  struct Tally {
    void Add(bool is_bad) { ++(is_bad ? bad : good); }
    bool all_bad() const { return good == 0 && bad != 0; }

    uint64_t good = 0;
    uint64_t bad = 0;
  };

  // What speaks against one NIC or one node.
  struct Troubles {
    std::set<uint32_t> bad_peers{};
    bool has_brief_one = false;  // With one of those peers, as HadBriefTrouble tells it.
    bool has_bad_nic = false;
  };

  bool IsBad(const Cell& cell) const { return cell.state >= least_; }
  bool IsOpen(Nic from, Nic to, const Cell& cell) const {
    return cell.state != PairState::kUnreported && !blame_.For(from, to);
  }

  // Calls `visit(from, to, is_bad)` for each pair that has a result, and no suspect yet.
  template <typename Visit>
  void ForEachOpen(Visit visit) const {
    table_.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (IsOpen(from, to, cell)) visit(from, to, IsBad(cell));
    });
  }

  void BlamePairs(PairState least) {
    least_ = least;
    BlameRails();
    BlameWaysBetweenRails();
    // Such a group would be taken for its switch.
    for (uint32_t rail = 0; rail < shape_.rails && least == PairState::kFailed; ++rail)
      BlameGroups(rail, Groups::kThatSplitASwitch);
    BlameSwitches(table_, least, blame_);
    BlameNicsThatCannotServe();
    for (uint32_t rail = 0; rail < shape_.rails; ++rail) BlameGroups(rail, Groups::kAll);
    for (uint32_t rail = 0; rail < shape_.rails; ++rail) BlameWholeRows(rail);
    BlameNics();
    BlameNicsWithLinkErrors();
    BlameInterruptedNodes();
    BlameNodes();
  }

  // A site that spoiled no pair gets a finding later, and a path is left to BlameLinks.
  void BlameLossSites() {
    for (const LossSite& site : loss_sites_) {
      if (!site.spoiled_pairs.empty() && site.part.kind != Suspect::Kind::kPair)
        blame_.OnLosses(site.part, site.spoiled_pairs);
    }
  }

  void BlameSilentNodes() {
    for (uint32_t node = 0; node < shape_.nodes; ++node) {
      if (FellSilent(table_, node)) blame_.OnNode(node);
    }
  }

  void BlameFrozenNodes() {
    for (uint32_t node = 0; node < shape_.nodes; ++node) {
      if (SecondsOfStandstill(table_, node) != 0) blame_.OnNode(node);
    }
  }

  void BlameNicsThatCannotServe() {
    for (const auto& [nic, port] : table_.ports()) {
      if (port.listener.outcome != protocol::Outcome::kOk && !blame_.Covers(nic)) blame_.OnNic(nic);
    }
  }

  void BlameRails() {
    std::vector<Tally> tallies(shape_.rails);
    std::vector<std::set<uint32_t>> bad_clients(shape_.rails);
    ForEachOpen([&](Nic from, Nic to, bool is_bad) {
      if (from.rail != to.rail) return;
      tallies[from.rail].Add(is_bad);
      if (is_bad && bad_clients[from.rail].size() < kFewestNodes)
        bad_clients[from.rail].insert(from.node);
    });
    std::vector<uint32_t> rails;
    for (uint32_t rail = 0; rail < shape_.rails; ++rail) {
      if (tallies[rail].all_bad() && bad_clients[rail].size() == kFewestNodes)
        rails.push_back(rail);
    }
    blame_.OnRails(rails, least_);
  }

  void BlameWaysBetweenRails() {
    if (!shape_.cross_rail || shape_.nodes < kFewestNodes) return;
    std::map<std::pair<uint32_t, uint32_t>, Tally> tallies;
    ForEachOpen([&](Nic from, Nic to, bool is_bad) {
      if (from.rail != to.rail) tallies[std::minmax(from.rail, to.rail)].Add(is_bad);
    });
    std::vector<std::pair<uint32_t, uint32_t>> rails;
    for (const auto& [between, tally] : tallies) {
      if (tally.all_bad()) rails.push_back(between);
    }
    blame_.OnWaysBetween(rails);
  }

  // The nodes that good pairs link with `first`, in order. It marks them as `seen`.
  std::vector<uint32_t> IslandOf(uint32_t first, uint32_t rail, std::vector<bool>& seen) const {
    const auto works = [&](Nic from, Nic to) {
      return IsOpen(from, to, table_.at(from, to)) && !IsBad(table_.at(from, to));
    };
    std::vector<uint32_t> island = {first};
    seen[first] = true;
    for (size_t next = 0; next < island.size(); ++next) {
      const Nic member{island[next], rail};
      for (Nic other{0, rail}; other.node < shape_.nodes; ++other.node) {
        if (seen[other.node] || !(works(member, other) || works(other, member))) continue;
        seen[other.node] = true;
        island.push_back(other.node);
      }
    }
    std::ranges::sort(island);
    return island;
  }

  enum class Groups { kThatSplitASwitch, kAll };

  bool ShareASwitch(const std::vector<uint32_t>& nodes, const std::vector<uint32_t>& others,
                    uint32_t rail) const {
    std::set<std::optional<uint32_t>> switches;
    for (const uint32_t node : nodes) switches.insert(table_.SwitchOf({node, rail}));
    switches.erase(std::nullopt);
    return std::ranges::any_of(others, [&](uint32_t node) {
      return switches.contains(table_.SwitchOf({node, rail}));
    });
  }

  // The largest island is "the rest".
  void BlameGroups(uint32_t rail, Groups groups) {
    std::vector<bool> seen(shape_.nodes);
    std::vector<std::vector<uint32_t>> islands;
    for (uint32_t node = 0; node < shape_.nodes; ++node) {
      if (seen[node]) continue;
      if (std::vector<uint32_t> island = IslandOf(node, rail, seen); island.size() > 1)
        islands.push_back(std::move(island));
    }
    std::ranges::stable_sort(islands, std::greater(), &std::vector<uint32_t>::size);
    for (size_t i = 1; i < islands.size(); ++i) {
      if (groups == Groups::kThatSplitASwitch && !ShareASwitch(islands[i], islands[0], rail))
        continue;
      const auto is_cut_off = [&](uint32_t node) {
        const Nic from{node, rail};
        const Nic to{islands[0].front(), rail};
        return IsOpen(from, to, table_.at(from, to)) && IsBad(table_.at(from, to));
      };
      if (std::ranges::any_of(islands[i], is_cut_off)) blame_.OnGroup(islands[i], rail);
    }
  }

  // Whether all the NIC's probes on its rail were bad, or all those that came to it.
  bool HasABadRowOrColumn(Nic nic) const {
    Tally row;
    Tally column;
    for (Nic peer{0, nic.rail}; peer.node < shape_.nodes; ++peer.node) {
      const Cell& out = table_.at(nic, peer);
      const Cell& in = table_.at(peer, nic);
      if (IsOpen(nic, peer, out)) row.Add(IsBad(out));
      if (IsOpen(peer, nic, in)) column.Add(IsBad(in));
    }
    return (row.all_bad() && row.bad >= 2) || (column.all_bad() && column.bad >= 2);
  }

  // However many such NICs there are, they are at fault if the others of the rail work together.
  // A few are left to BlameNics, which puts the worst first.
  void BlameWholeRows(uint32_t rail) {
    std::vector<Nic> bad;
    std::vector<Nic> others;
    for (Nic nic{0, rail}; nic.node < shape_.nodes; ++nic.node)
      (HasABadRowOrColumn(nic) ? bad : others).push_back(nic);
    if (bad.size() <= kMostCausesOfASmallRail) return;
    Tally rest;
    for (const Nic from : others) {
      for (const Nic to : others) {
        if (IsOpen(from, to, table_.at(from, to))) rest.Add(IsBad(table_.at(from, to)));
      }
    }
    if (rest.good < 2 || rest.good < 3 * rest.bad) return;
    for (const Nic nic : bad) blame_.OnNic(nic);
  }

  // For each NIC, the other end of each of its open pairs that is bad, in either direction.
  std::map<Nic, std::vector<Nic>> BadPeers() const {
    std::map<Nic, std::vector<Nic>> peers;
    ForEachOpen([&](Nic from, Nic to, bool is_bad) {
      if (!is_bad) return;
      peers[from].push_back(to);
      peers[to].push_back(from);
    });
    return peers;
  }

  // A lasting fault of a path spoils its probes in both directions, as each probe needs both. So
  // trouble in only one was brief, unless it was a lost packet, which spoils only the odd probe.
  bool HadBriefTrouble(Nic from, Nic to) const {
    const Cell& cell = table_.at(from, to);
    const bool was_held_up = cell.state >= PairState::kMissedLimit || cell.stalled;
    if (cell.state != PairState::kFailed && LostAPacket(table_, from, to)) return false;
    return was_held_up && table_.at(to, from).state == PairState::kOk;
  }

  // Adds those of the NIC's bad links that `blame` does not explain.
  void AddOpenLinks(Nic nic, const std::vector<Nic>& peers, const Blame& blame,
                    Troubles& troubles) const {
    for (const Nic peer : peers) {
      if (blame.For(nic, peer)) continue;
      troubles.bad_peers.insert(peer.node);
      if (HadBriefTrouble(nic, peer) || HadBriefTrouble(peer, nic)) troubles.has_brief_one = true;
    }
  }

  // Whether the NIC or the node that the troubles have in common is likelier than a cause for each.
  // Two are enough if one was too brief for a bad path. A node that stands still for a moment
  // spoils just two probes on a rail: the one that it makes and the one that it serves.
  bool HaveOneCause(const Troubles& troubles) const {
    const size_t count = troubles.bad_peers.size() + (troubles.has_bad_nic ? 1 : 0);
    return count >= PeersToNameANode(shape_) || (count == 2 && troubles.has_brief_one);
  }

  // The NIC with the most bad pairs is the likeliest, and what it explains is held against no
  // other.
  void BlameNics() {
    const std::map<Nic, std::vector<Nic>> peers = BadPeers();
    std::vector<Nic> order;
    order.reserve(peers.size());
    for (const auto& [nic, others] : peers) order.push_back(nic);
    std::ranges::stable_sort(order, std::greater(), [&](Nic nic) { return peers.at(nic).size(); });

    Blame trial = blame_;
    std::vector<Nic> chosen;
    std::vector<size_t> causes(shape_.rails);
    for (const Nic nic : order) {
      Troubles troubles;
      AddOpenLinks(nic, peers.at(nic), trial, troubles);
      if (HaveOneCause(troubles)) {
        trial.OnNic(nic);
        chosen.push_back(nic);
        causes[nic.rail] += 2;
      } else if (least_ == PairState::kFailed) {
        causes[nic.rail] += troubles.bad_peers.size();  // Each link comes up at both of its ends.
      }
    }
    // Where trouble is scattered all over a rail, one cause is likelier than so many.
    std::vector<uint32_t> scattered;
    for (uint32_t rail = 0; rail < shape_.rails; ++rail) {
      if (causes[rail] / 2 > std::max(kMostCausesOfASmallRail, shape_.nodes / 3))
        scattered.push_back(rail);
    }
    blame_.OnRails(scattered, least_);
    for (const Nic nic : chosen) {
      if (!blame_.Covers(nic)) blame_.OnNic(nic);
    }
  }

  // A link that was down or bad for a moment spoils only the few probes of that moment.
  void BlameNicsWithLinkErrors() {
    for (const auto& [nic, peers] : BadPeers()) {
      const auto port = table_.ports().find(nic);
      if (port != table_.ports().end() && !blame_.Covers(nic) &&
          ValueOf(port->second.counters.moved, Signal::kLinkErrors) != 0)
        blame_.OnNic(nic);
    }
  }

  // A node that a signal has ended is gone for the peers that were still at work.
  void BlameInterruptedNodes() {
    ForEachOpen([&](Nic from, Nic to, bool /*is_bad*/) {
      const protocol::Outcome outcome = table_.complaint(table_.at(from, to)).outcome;
      const bool found_it_gone = outcome == protocol::Outcome::kRejected ||
                                 outcome == protocol::Outcome::kPeerDisconnected;
      if (found_it_gone && table_.node(to.node).interrupted) blame_.OnNode(to.node);
    });
  }

  // A node is to blame if all its NICs are, or if the troubles of several have one cause.
  void BlameNodes() {
    const std::map<Nic, std::vector<Nic>> peers = BadPeers();
    std::vector<uint32_t> bad_nics(shape_.nodes);
    for (const Suspect& suspect : blame_.suspects) {
      if (suspect.kind == Suspect::Kind::kNic) ++bad_nics[*suspect.node];
    }
    for (uint32_t node = 0; node < shape_.nodes; ++node) {
      Troubles troubles{.has_bad_nic = bad_nics[node] != 0};
      bool has_good_nic = false;
      for (Nic nic{node, 0}; nic.rail < shape_.rails; ++nic.rail) {
        if (const auto own = peers.find(nic); own != peers.end()) {
          AddOpenLinks(nic, own->second, blame_, troubles);
        } else if (!blame_.Covers(nic)) {
          has_good_nic = true;
        }
      }
      if ((bad_nics[node] >= 2 && !has_good_nic) || HaveOneCause(troubles)) blame_.OnNode(node);
    }
  }

  // What is left between two nodes is one cause, on however many rails.
  void BlameLinks() {
    struct Link {
      std::set<std::pair<uint32_t, uint32_t>> rails;
      std::set<Way> ways;  // Forward is from the node that comes first in the file.
    };
    std::map<std::pair<uint32_t, uint32_t>, Link> links;
    ForEachOpen([&](Nic from, Nic to, bool is_bad) {
      const Cell& cell = table_.at(from, to);
      // One slow probe alone is more likely a busy processor.
      if (!is_bad ||
          (cell.state == PairState::kOutlier && !cell.stalled && !IsTroubled(table_.at(to, from))))
        return;
      Way way = BrokenWay(table_, from, to);
      // A packet that was lost once may have been going either way.
      if (way == Way::kUnknown && cell.state != PairState::kOutlier &&
          table_.at(to, from).state == PairState::kOk)
        way = Way::kForward;
      if (from.node > to.node) {
        std::swap(from, to);
        if (way != Way::kUnknown) way = way == Way::kForward ? Way::kBack : Way::kForward;
      }
      Link& link = links[{from.node, to.node}];
      link.rails.emplace(from.rail, to.rail);
      link.ways.insert(way);
    });
    for (const auto& [nodes, link] : links) {
      const Way way = link.ways.size() == 1 ? *link.ways.begin() : Way::kUnknown;
      Suspect suspect{
          .kind = way == Way::kUnknown ? Suspect::Kind::kPair : Suspect::Kind::kDirection,
          .node = nodes.first,
          .peer = nodes.second};
      if (link.rails.size() == 1 && shape_.rails > 1)
        std::tie(suspect.rail, suspect.peer_rail) = *link.rails.begin();
      if (way == Way::kBack) {
        std::swap(suspect.node, suspect.peer);
        std::swap(suspect.rail, suspect.peer_rail);
      }
      if (suspect.peer_rail == suspect.rail) suspect.peer_rail.reset();
      blame_.OnLink(std::move(suspect), link.rails);
    }
  }

  const Table& table_;
  const Shape& shape_;
  Blame blame_;
  std::vector<LossSite> loss_sites_;
  PairState least_ = PairState::kFailed;  // The mildest state that counts as bad at present.
};

}  // namespace

std::string_view Name(Suspect::Kind kind) {
  constexpr std::string_view kNames[] = {"node",  "nic",  "direction", "pair",   "group",
                                         "group", "rail", "fabric",    "switch", "uplink"};
  return kNames[static_cast<size_t>(kind)];
}

std::vector<Suspect> FindSuspects(const Table& table, const IdleFlows& idle_flows) {
  SuspectFinder finder(table);
  Findings findings(table, idle_flows, finder.Run(idle_flows));
  AddHardwareFindings(findings);
  AddStandstills(findings);
  // A storm stops flows that have nothing to do with it, and a slow receiver slows them.
  if (AddStorms(findings)) return findings.Take();
  const bool has_slow_receivers = AddSlowReceivers(findings);
  AddOutageFindings(findings);
  if (!has_slow_receivers) {
    AddLossFindings(findings, finder.loss_sites());
    AddLoadFindings(findings);
  }
  return findings.Take();
}

std::vector<Nic> NicsOf(const Table& table, const Suspect& suspect) {
  std::vector<Nic> nics;
  const auto add = [&](uint32_t node, std::optional<uint32_t> only_rail) {
    for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
      if (only_rail.value_or(rail) == rail) nics.push_back({node, rail});
    }
  };
  if (suspect.node) add(*suspect.node, suspect.rail);
  if (suspect.peer) add(*suspect.peer, suspect.peer_rail ? suspect.peer_rail : suspect.rail);
  for (const uint32_t member : suspect.members) add(member, suspect.rail);
  if (!suspect.switch_index) return nics;
  for (const Nic nic : table.Nics()) {
    const std::optional<uint32_t> own = table.SwitchOf(nic);
    if (own && (own == suspect.switch_index || own == suspect.peer_switch)) nics.push_back(nic);
  }
  return nics;
}

}  // namespace simverbs::mesh
