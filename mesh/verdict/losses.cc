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

#include "evidence.h"
#include "lossy_parts.h"
#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

// One more fault is about 50 times less likely than none.
constexpr double kCostOfAFault = 4;
// With losses on fewer paths, a part that many nodes share is not named.
constexpr size_t kFewestPathsOfASharedPart = 4;
// A shared part spreads its losses over its NICs. If they are on so few that the chance of that is
// below this, those NICs are in doubt too.
constexpr double kSmallChance = 0.2;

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

// The logarithm of the number of ways to choose some of so many.
double LogOfChoices(uint64_t some, uint64_t all) {
  double sum = 0;
  for (uint64_t i = 0; i < some; ++i)
    sum += std::log(static_cast<double>(all - i) / static_cast<double>(some - i));
  return sum;
}

// The rate of loss is not known, so each number of losses from 0 to `trials` is as likely.
double CostOfLosing(uint64_t losses, uint64_t trials) {
  return std::log(static_cast<double>(trials + 1)) + LogOfChoices(losses, trials);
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

// A brief fault of the uplinks strikes the flows of one incast, and those have their target in
// common. But it spares the senders on the target's own switch.
bool StruckOnlyTheFarSendersOfAStep(const Table& table, const std::vector<Loss>& losses) {
  const Loss& first = losses[0];
  if (first.flow == nullptr) return false;
  const auto intake = std::ranges::find_if(table.intakes(), [&](const Intake& each) {
    return each.step == first.flow->step && each.nic == first.to;
  });
  const auto is_far = [&](Nic sender) { return table.CrossesUplinks(sender, first.to); };
  const auto is_one_of_them = [&](const Loss& loss) {
    return loss.flow != nullptr && loss.flow->step == intake->step && loss.to == first.to &&
           is_far(loss.from);
  };
  return std::ranges::all_of(losses, is_one_of_them) && losses.size() < intake->senders.size() &&
         std::ranges::count_if(intake->senders, is_far) == std::ssize(losses);
}

// A few NICs of the part, such that each loss was from or to one of them. It is empty if that takes
// more than a few.
std::set<Nic> FewNicsWithAll(const Table& table, PartKind kind, uint32_t part,
                             std::vector<Loss> losses) {
  constexpr size_t kMostNics = 6;
  std::set<Nic> nics;
  while (!losses.empty()) {
    if (nics.size() == kMostNics) return {};
    std::map<Nic, size_t> counts;
    for (const Loss& loss : losses) {
      const auto [senders, receivers] = PartsCrossedBy(table, kind, loss);
      if (senders == part) ++counts[loss.from];
      if (receivers == part) ++counts[loss.to];
    }
    const Nic worst =
        std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
    nics.insert(worst);
    std::erase_if(losses, [&](const Loss& loss) { return loss.from == worst || loss.to == worst; });
  }
  return nics;
}

Suspect GroupOf(const Shape& shape, const std::set<Nic>& nics) {
  std::set<uint32_t> nodes;
  std::set<uint32_t> rails;
  for (const Nic nic : nics) {
    nodes.insert(nic.node);
    rails.insert(nic.rail);
  }
  Suspect group{.kind = Suspect::Kind::kLossyGroup, .members = {nodes.begin(), nodes.end()}};
  if (rails.size() == 1 && shape.rails > 1) group.rail = *rails.begin();
  return group;
}

// The senders and receivers whose rates are low too steadily for losses, which strike by chance.
// Each NIC's pairs across uplinks are taken apart from its others.
class SteadilySlowEnds {
 public:
  explicit SteadilySlowEnds(const Table& table) : table_(table) {
    table.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (cell.gbps == 0) return;
      const bool is_far = table.CrossesUplinks(from, to);
      for (Tally* tally : {&senders_[{from, is_far}], &receivers_[{to, is_far}]}) {
        ++tally->pairs;
        if (cell.stalled) ++tally->stalled;
        if (!IsTroubled(cell)) ++tally->good;
      }
    });
  }

  // The pair must have a rate.
  bool HasOneOf(Nic from, Nic to) const {
    const bool is_far = table_.CrossesUplinks(from, to);
    return senders_.at({from, is_far}).is_steadily_slow() ||
           receivers_.at({to, is_far}).is_steadily_slow();
  }

 private:
  struct Tally {
    bool is_steadily_slow() const { return good == 0 && 4 * stalled < pairs; }

    uint64_t pairs = 0;
    uint64_t stalled = 0;
    uint64_t good = 0;
  };

  const Table& table_;
  std::map<std::pair<Nic, bool>, Tally> senders_;
  std::map<std::pair<Nic, bool>, Tally> receivers_;
};

class LossLocator {
 public:
  LossLocator(const Table& table, const Blame& blame, std::set<const LoadResult*> lossy_flows)
      : table_(table),
        shape_(table.shape()),
        blame_(blame),
        retransmitters_(NicsWithCountsFromProbes(table, Signal::kRetransmissions)),
        receivers_of_gaps_(NicsWithCountsFromProbes(table, Signal::kLostToIt)),
        lossy_flows_(std::move(lossy_flows)) {}

  std::vector<LossSite> Run() {
    StartWithPaths();
    if (sites_.empty()) return {};
    for (const PartKind kind : kPartKinds) MergeInto(kind);
    std::vector<LossSite> sites;
    sites.reserve(sites_.size());
    for (CostedSite& each : sites_) {
      each.site.spoiled_pairs = SpoiledPairs(each.site);
      sites.push_back(std::move(each.site));
    }
    return sites;
  }

 private:
  struct CostedSite {
    LossSite site;
    double cost = 0;
  };

  // A bandwidth test recovers from most losses without a wait, and the counters are those of the
  // whole port. So they show only that it may have sent packets again. With --duplex either end
  // writes.
  bool MayHaveLostBandwidth(Nic from, Nic to) const {
    return table_.at(from, to).gbps != 0 &&
           (retransmitters_[from.rail].contains(from) || retransmitters_[to.rail].contains(to));
  }

  // If only one NIC sent packets again, every gap was in what that NIC sent.
  bool CountersShowALoss(Nic from, Nic to) const {
    return !shape_.cross_rail && retransmitters_[from.rail].size() == 1 &&
           retransmitters_[from.rail].contains(from) && table_.at(from, to).gbps != 0 &&
           receivers_of_gaps_[to.rail].contains(to);
  }

  // The pairs through the part whose rates are low because they sent packets again.
  std::set<std::pair<Nic, Nic>> PairsSlowedByLosses(const Suspect& part) const {
    // A slow part within a rail, or among all the uplinks, has no other pairs that would show it.
    std::optional<SteadilySlowEnds> slow_ends;
    if (!part.node && !part.switch_index) slow_ends.emplace(table_);
    std::set<std::pair<Nic, Nic>> pairs;
    ForEachTrial([&](const Loss& trial, bool /*is_loss*/) {
      const auto& [from, to, flow] = trial;
      if (flow != nullptr || !IsTroubled(table_.at(from, to)) || table_.IsSlow(from, to) ||
          !MayHaveLostBandwidth(from, to) || !Crosses(table_, part, from, to))
        return;
      if (!slow_ends || !slow_ends->HasOneOf(from, to)) pairs.emplace(from, to);
    });
    return pairs;
  }

  std::set<std::pair<Nic, Nic>> SpoiledPairs(const LossSite& site) const {
    std::set<std::pair<Nic, Nic>> pairs;
    if (site.part.kind != Suspect::Kind::kPair) pairs = PairsSlowedByLosses(site.part);
    for (const Loss& loss : site.losses) {
      if (loss.flow == nullptr && IsTroubled(table_.at(loss.from, loss.to)))
        pairs.emplace(loss.from, loss.to);
    }
    return pairs;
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
      const bool is_loss = lossy_flows_.contains(&load);
      if (is_loss || load.gbps != 0) visit(Loss{from, *load.to, &load}, is_loss);
    }
  }

  Suspect PathBetween(Nic one, Nic other) const {
    Suspect path{.kind = Suspect::Kind::kPair, .node = one.node, .peer = other.node};
    if (shape_.rails > 1) path.rail = one.rail;
    return path;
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
      sites_.push_back({{PathBetween(ends.first, ends.second), std::move(losses)}, cost});
    }
  }

  // `advantage` is by how much the part costs less than the sites within it.
  bool AreEnoughToName(PartKind kind, const std::vector<Loss>& losses, double advantage) const {
    std::set<std::pair<uint32_t, uint32_t>> paths;
    for (const Loss& loss : losses) paths.insert(std::minmax(loss.from.node, loss.to.node));
    if (!IsShared(kind)) {
      // A path inside a switch has no link of its own that could be the bad one.
      const bool are_inside_a_switch = std::ranges::all_of(
          losses, [&](const Loss& loss) { return table_.ShareASwitch(loss.from, loss.to); });
      const bool will_two_do = are_inside_a_switch || advantage >= kCostOfAFault;
      return paths.size() >= (will_two_do ? 2 : PeersToNameANode(shape_));
    }
    const bool all_cross_uplinks = !PartsInCommon(table_, PartKind::kAllUplinks, losses).empty();
    if (all_cross_uplinks && kind != PartKind::kUplinks && kind != PartKind::kAllUplinks)
      return false;
    return paths.size() >= std::min<size_t>(kFewestPathsOfASharedPart, shape_.nodes);
  }

  double CostOf(PartKind kind, uint32_t part, const std::vector<Loss>& losses,
                const Counts& trials) const {
    Counts lost{};
    for (const Loss& loss : losses) {
      ForEachPart(table_, kind, loss, [&](uint32_t crossed, bool has_sender, bool has_receiver) {
        if (crossed == part) ++lost[ClassOf(loss.flow, has_sender, has_receiver)];
      });
    }
    double cost = kCostOfAFault + std::log(static_cast<double>(NumberOfParts(table_, kind)));
    for (size_t i = 0; i < kClasses; ++i) {
      if (lost[i] != 0) cost += CostOfLosing(lost[i], trials[i]);
    }
    return cost;
  }

  // The probability that a shared part's losses all fall on as few of its NICs as they did.
  double ChanceOfFallingOn(const std::set<Nic>& few, PartKind kind, uint32_t part,
                           size_t losses) const {
    std::set<Nic> all;
    double trials = 0;
    double trials_of_the_few = 0;
    ForEachTrial([&](const Loss& trial, bool /*is_loss*/) {
      const auto [senders, receivers] = PartsCrossedBy(table_, kind, trial);
      if (senders != part && receivers != part) return;
      all.insert(senders == part ? trial.from : trial.to);
      ++trials;
      if (few.contains(trial.from) || few.contains(trial.to)) ++trials_of_the_few;
    });
    return std::exp(LogOfChoices(few.size(), std::max(all.size(), few.size()))) *
           std::pow(trials_of_the_few / trials, losses);
  }

  // With few losses, one shared fault is likelier than several NICs even where those have all the
  // losses. But naming it would then clear the NICs, so the suspect is the group of them.
  Suspect SuspectFor(PartKind kind, uint32_t part, const std::vector<Loss>& losses) const {
    if (!IsShared(kind) && StruckOnlyTheFarSendersOfAStep(table_, losses))
      return SuspectAt(table_, PartKind::kUplinks, *table_.SwitchOf(losses[0].to), losses);
    Suspect suspect = SuspectAt(table_, kind, part, losses);
    if (!IsShared(kind)) return suspect;
    const std::set<Nic> few = FewNicsWithAll(table_, kind, part, losses);
    Suspect group = GroupOf(shape_, few);
    // Half of the nodes have an end of most flows anyway.
    const bool are_many = group.members.size() > 2 && 2 * group.members.size() >= shape_.nodes;
    if (group.members.size() < 2 || are_many ||
        ChanceOfFallingOn(few, kind, part, losses.size()) >= kSmallChance)
      return suspect;
    group.shared_part = TitleOf(table_, suspect);
    group.causes.emplace_back("losses-in-common");
    return group;
  }

  // The parts of that kind which have sites within them, each with the places of those in `sites_`.
  // The part with the most losses is first.
  std::vector<std::pair<uint32_t, std::vector<size_t>>> SitesByPart(PartKind kind) const {
    std::map<uint32_t, std::vector<size_t>> within;
    std::map<uint32_t, size_t> losses;
    for (size_t place = 0; place < sites_.size(); ++place) {
      for (const uint32_t part : PartsInCommon(table_, kind, sites_[place].site.losses)) {
        within[part].push_back(place);
        losses[part] += sites_[place].site.losses.size();
      }
    }
    std::vector<std::pair<uint32_t, std::vector<size_t>>> parts(within.begin(), within.end());
    std::ranges::stable_sort(parts, std::greater(),
                             [&](const auto& part) { return losses.at(part.first); });
    return parts;
  }

  void MergeInto(PartKind kind) {
    std::vector<Counts> trials(NumberOfParts(table_, kind));
    ForEachTrial([&](const Loss& trial, bool /*is_loss*/) {
      ForEachPart(table_, kind, trial, [&](uint32_t part, bool has_sender, bool has_receiver) {
        ++trials[part][ClassOf(trial.flow, has_sender, has_receiver)];
      });
    });
    for (const auto& [part, places] : SitesByPart(kind)) {
      std::vector<Loss> losses;
      double cost_apart = 0;
      for (const size_t place : places) {
        std::ranges::copy(sites_[place].site.losses, std::back_inserter(losses));
        cost_apart += sites_[place].cost;
      }
      const double cost = CostOf(kind, part, losses, trials[part]);
      if (cost >= cost_apart || !AreEnoughToName(kind, losses, cost_apart - cost)) continue;
      for (const size_t place : places) sites_[place] = {};
      sites_.push_back({{SuspectFor(kind, part, losses), std::move(losses)}, cost});
    }
    std::erase_if(sites_, [](const CostedSite& each) { return each.site.losses.empty(); });
  }

  const Table& table_;
  const Shape& shape_;
  const Blame& blame_;
  const std::vector<std::set<Nic>> retransmitters_;
  const std::vector<std::set<Nic>> receivers_of_gaps_;
  const std::set<const LoadResult*> lossy_flows_;
  std::vector<CostedSite> sites_;
};

bool MayHaveRetransmitted(const Table& table, Nic nic) {
  const auto port = table.ports().find(nic);
  return port == table.ports().end() || !port->second.counters.counts_retransmissions ||
         ValueOf(port->second.counters.moved, Signal::kRetransmissions) != 0;
}

}  // namespace

bool HaveANicInCommon(const Table& table, const std::vector<Loss>& losses) {
  return !PartsInCommon(table, PartKind::kNic, losses).empty();
}

bool LostAPacket(const Table& table, Nic from, Nic to) {
  return table.at(from, to).stalled &&
         (MayHaveRetransmitted(table, from) || MayHaveRetransmitted(table, to));
}

std::vector<LossSite> LocateLosses(const Table& table, const Blame& blame,
                                   std::set<const LoadResult*> lossy_flows) {
  return LossLocator(table, blame, std::move(lossy_flows)).Run();
}

}  // namespace simverbs::mesh
