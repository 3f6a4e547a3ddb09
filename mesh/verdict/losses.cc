// Each path with a loss starts as a site of its own. Then each kind of part, from the narrowest to
// the broadest, takes over the sites within it if it is likelier than they are together.
//
// A site's cost is the negative logarithm of its probability: that a part is faulty, that it is
// this one of its kind, and that just these of the probes and flows through it lost a packet. So a
// broad part pays for all that crossed it unharmed, and many narrow ones pay for their number.
#include "losses.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

// One more fault is about 50 times less likely than none.
constexpr double kCostOfAFault = 4;
// With losses on fewer paths, a part that many nodes share is not named.
constexpr size_t kFewestPathsOfASharedPart = 4;

// Probes and flows, whether they lost a packet or not, are *trials*. Those of one class are taken
// to be equally likely to lose one: the probes, and the flows into, out of and inside the part, in
// an incast and otherwise.
constexpr size_t kClasses = 7;
using Counts = std::array<uint64_t, kClasses>;

size_t ClassOf(const LoadResult* flow, bool has_sender, bool has_receiver) {
  if (flow == nullptr) return 0;
  const size_t first = flow->pattern == Pattern::kIncast ? 1 : 4;
  if (has_sender && has_receiver) return first;
  return first + (has_sender ? 1 : 2);
}

// The rate of loss is not known, so each number of losses from 0 to `trials` is as likely.
double CostOfLosing(uint64_t losses, uint64_t trials) {
  double cost = std::log(static_cast<double>(trials + 1));
  for (uint64_t i = 0; i < losses; ++i)
    cost += std::log(static_cast<double>(trials - i) / static_cast<double>(losses - i));
  return cost;
}

// By rail, the NICs on which such a counter rose outside the steps of the load.
std::vector<std::set<Nic>> NicsWithCountsFromProbes(const Table& table, Signal signal) {
  std::map<Nic, std::vector<PortCounter>> under_load;
  for (const auto& [key, load] : table.loads()) AddUp(under_load[key.second], load.counters);
  std::vector<std::set<Nic>> nics(table.shape().rails);
  for (const auto& [nic, port] : table.ports()) {
    if (ValueOf(port.counters.moved, signal) > ValueOf(under_load[nic], signal))
      nics[nic.rail].insert(nic);
  }
  return nics;
}

class LossLocator {
 public:
  using Kind = LossSite::Kind;

  LossLocator(const Table& table, const Blame& blame)
      : table_(table),
        shape_(table.shape()),
        blame_(blame),
        retransmitters_(NicsWithCountsFromProbes(table, Signal::kRetransmissions)),
        receivers_of_gaps_(NicsWithCountsFromProbes(table, Signal::kLostToIt)) {}

  std::vector<LossSite> Run() {
    StartWithPaths();
    if (sites_.empty()) return {};
    for (const Kind kind : {Kind::kNic, Kind::kNode, Kind::kUplinks, Kind::kSwitch,
                            Kind::kAllUplinks, Kind::kRail, Kind::kFabric})
      MergeInto(kind);
    std::vector<LossSite> sites;
    sites.reserve(sites_.size());
    for (CostedSite& each : sites_) sites.push_back(std::move(each.site));
    return sites;
  }

 private:
  struct CostedSite {
    LossSite site;
    double cost = 0;
  };

  // A bandwidth test recovers from most losses without a wait, and the counters are those of the
  // whole port. But if only one NIC sent packets again, every gap was in what that NIC sent.
  bool CountersShowALoss(Nic from, Nic to) const {
    const std::set<Nic>& senders = retransmitters_[from.rail];
    return !shape_.cross_rail && table_.at(from, to).gbps != 0 && senders.size() == 1 &&
           senders.contains(from) && receivers_of_gaps_[to.rail].contains(to);
  }

  // Calls `visit(trial, is_loss)` for each trial that has no suspect yet.
  template <typename Visit>
  void ForEachTrial(Visit visit) const {
    const auto is_open = [&](Nic from, Nic to) {
      const PairState state = table_.at(from, to).state;
      return state != PairState::kUnreported && state != PairState::kFailed &&
             !blame_.For(from, to);
    };
    table_.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
      if (is_open(from, to))
        visit(Loss{from, to}, LostAPacket(table_, from, to) || CountersShowALoss(from, to));
    });
    for (const auto& [key, load] : table_.loads()) {
      const Nic from = key.second;
      if (!load.to || !is_open(from, *load.to) || !is_open(*load.to, from)) continue;
      const bool is_loss = ValueOf(load.counters, Signal::kRetransmissions) != 0;
      if (is_loss || load.gbps != 0) visit(Loss{from, *load.to, &load}, is_loss);
    }
  }

  void StartWithPaths() {
    std::map<std::pair<Nic, Nic>, std::vector<Loss>> paths;
    ForEachTrial([&](const Loss& trial, bool is_loss) {
      if (is_loss) paths[std::minmax(trial.from, trial.to)].push_back(trial);
    });
    const double cost_of_a_path = kCostOfAFault + std::log(static_cast<double>(shape_.pairs()) / 2);
    for (auto& [ends, losses] : paths) {
      // A path has about two trials of each class, and so each loss is about an even chance.
      const double cost = cost_of_a_path + std::log(2) * static_cast<double>(losses.size());
      sites_.push_back({{.losses = std::move(losses)}, cost});
    }
  }

  size_t NumberOfParts(Kind kind) const {
    switch (kind) {
      case Kind::kNic: return size_t{shape_.nodes} * shape_.rails;
      case Kind::kNode: return shape_.nodes;
      case Kind::kUplinks:
      case Kind::kSwitch: return table_.switches().size();
      case Kind::kRail: return shape_.rails;
      default: return 1;
    }
  }

  // The part of that kind which a trial crosses at its `end`, if it crosses one.
  std::optional<uint32_t> PartAt(Kind kind, Nic end, Nic other) const {
    const std::optional<uint32_t> own = table_.SwitchOf(end);
    const bool leaves_its_switch = own && table_.SwitchOf(other) && own != table_.SwitchOf(other);
    switch (kind) {
      case Kind::kNic: return end.node * shape_.rails + end.rail;
      case Kind::kNode: return end.node;
      case Kind::kUplinks: return leaves_its_switch ? own : std::nullopt;
      case Kind::kSwitch: return table_.switches().size() > 1 ? own : std::nullopt;
      case Kind::kAllUplinks: return leaves_its_switch ? std::optional(0U) : std::nullopt;
      case Kind::kRail: return end.rail;
      default: return 0;
    }
  }

  // Calls `visit(part, class)` for each part of that kind which the trial crosses.
  template <typename Visit>
  void ForEachPart(Kind kind, const Loss& trial, Visit visit) const {
    const std::optional<uint32_t> senders = PartAt(kind, trial.from, trial.to);
    const std::optional<uint32_t> receivers = PartAt(kind, trial.to, trial.from);
    if (senders) visit(*senders, ClassOf(trial.flow, true, senders == receivers));
    if (receivers && receivers != senders) visit(*receivers, ClassOf(trial.flow, false, true));
  }

  // The parts of that kind which all the losses cross. There are at most two.
  std::vector<uint32_t> PartsInCommon(Kind kind, const std::vector<Loss>& losses) const {
    std::map<uint32_t, size_t> counts;
    for (const Loss& loss : losses)
      ForEachPart(kind, loss, [&](uint32_t part, size_t /*its_class*/) { ++counts[part]; });
    std::vector<uint32_t> parts;
    for (const auto& [part, count] : counts) {
      if (count == losses.size()) parts.push_back(part);
    }
    return parts;
  }

  bool AreEnoughToName(Kind kind, const std::vector<Loss>& losses) const {
    std::set<std::pair<uint32_t, uint32_t>> paths;
    for (const Loss& loss : losses) paths.insert(std::minmax(loss.from.node, loss.to.node));
    if (kind == Kind::kNic || kind == Kind::kNode) {
      // A path inside a switch has no link of its own that could be the bad one.
      const bool are_inside_a_switch = std::ranges::all_of(
          losses, [&](const Loss& loss) { return table_.ShareASwitch(loss.from, loss.to); });
      return paths.size() >= (are_inside_a_switch ? 2 : PeersToNameANode(shape_));
    }
    const bool all_cross_uplinks = !PartsInCommon(Kind::kAllUplinks, losses).empty();
    if (all_cross_uplinks && kind != Kind::kUplinks && kind != Kind::kAllUplinks) return false;
    return paths.size() >= std::min<size_t>(kFewestPathsOfASharedPart, shape_.nodes);
  }

  double CostOf(Kind kind, uint32_t part, const std::vector<Loss>& losses,
                const Counts& trials) const {
    Counts lost{};
    for (const Loss& loss : losses) {
      ForEachPart(kind, loss, [&](uint32_t crossed, size_t its_class) {
        if (crossed == part) ++lost[its_class];
      });
    }
    double cost = kCostOfAFault + std::log(static_cast<double>(NumberOfParts(kind)));
    for (size_t i = 0; i < kClasses; ++i) {
      if (lost[i] != 0) cost += CostOfLosing(lost[i], trials[i]);
    }
    return cost;
  }

  LossSite SiteAt(Kind kind, uint32_t part, std::vector<Loss> losses) const {
    LossSite site{.kind = kind, .losses = std::move(losses)};
    if (kind == Kind::kNic) site.nic = {part / shape_.rails, part % shape_.rails};
    if (kind == Kind::kNode) site.nic.node = part;
    if (kind == Kind::kRail) site.nic.rail = part;
    // Where all the losses are between the same two switches, the uplinks may be either's.
    if (kind == Kind::kUplinks || kind == Kind::kSwitch)
      site.switches = PartsInCommon(kind, site.losses);
    for (uint32_t i = 0; kind == Kind::kAllUplinks && i < table_.switches().size(); ++i)
      site.switches.push_back(i);
    return site;
  }

  // The parts of that kind which have sites within them, each with the places of those in `sites_`.
  // The part with the most losses is first.
  std::vector<std::pair<uint32_t, std::vector<size_t>>> SitesByPart(Kind kind) const {
    std::map<uint32_t, std::vector<size_t>> within;
    std::map<uint32_t, size_t> losses;
    for (size_t place = 0; place < sites_.size(); ++place) {
      for (const uint32_t part : PartsInCommon(kind, sites_[place].site.losses)) {
        within[part].push_back(place);
        losses[part] += sites_[place].site.losses.size();
      }
    }
    std::vector<std::pair<uint32_t, std::vector<size_t>>> parts(within.begin(), within.end());
    std::ranges::stable_sort(parts, std::greater(),
                             [&](const auto& part) { return losses.at(part.first); });
    return parts;
  }

  void MergeInto(Kind kind) {
    std::vector<Counts> trials(NumberOfParts(kind));
    ForEachTrial([&](const Loss& trial, bool /*is_loss*/) {
      ForEachPart(kind, trial, [&](uint32_t part, size_t its_class) { ++trials[part][its_class]; });
    });
    for (const auto& [part, places] : SitesByPart(kind)) {
      std::vector<Loss> losses;
      double cost_apart = 0;
      for (const size_t place : places) {
        std::ranges::copy(sites_[place].site.losses, std::back_inserter(losses));
        cost_apart += sites_[place].cost;
      }
      if (!AreEnoughToName(kind, losses)) continue;
      const double cost = CostOf(kind, part, losses, trials[part]);
      if (cost >= cost_apart) continue;
      for (const size_t place : places) sites_[place] = {};
      sites_.push_back({SiteAt(kind, part, std::move(losses)), cost});
    }
    std::erase_if(sites_, [](const CostedSite& each) { return each.site.losses.empty(); });
  }

  const Table& table_;
  const Shape& shape_;
  const Blame& blame_;
  const std::vector<std::set<Nic>> retransmitters_;
  const std::vector<std::set<Nic>> receivers_of_gaps_;
  std::vector<CostedSite> sites_;
};

bool MayHaveRetransmitted(const Table& table, Nic nic) {
  const auto port = table.ports().find(nic);
  return port == table.ports().end() || !port->second.counters.counts_retransmissions ||
         ValueOf(port->second.counters.moved, Signal::kRetransmissions) != 0;
}

}  // namespace

bool HasATroubledPair(const Table& table, const LossSite& site) {
  return std::ranges::any_of(
      site.losses, [&](const Loss& loss) { return IsTroubled(table.at(loss.from, loss.to)); });
}

bool LostAPacket(const Table& table, Nic from, Nic to) {
  return table.at(from, to).stalled &&
         (MayHaveRetransmitted(table, from) || MayHaveRetransmitted(table, to));
}

std::vector<LossSite> LocateLosses(const Table& table, const Blame& blame) {
  return LossLocator(table, blame).Run();
}

}  // namespace simverbs::mesh
