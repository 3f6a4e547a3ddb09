#include "evidence.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

using Kind = Suspect::Kind;

constexpr char kHowToGetMoreLosses[] =
    "--bw and --load send more packets, and so give more evidence.";

// The pairs that one suspect explains.
struct ExplainedPairs {
  struct Sample {
    Nic from;
    Nic to;
    uint64_t count = 0;
  };

  uint64_t of(PairState state) const { return states[static_cast<size_t>(state)]; }
  uint64_t reported() const { return of(PairState::kOk) + troubled(); }
  uint64_t troubled() const {
    return of(PairState::kFailed) + of(PairState::kMissedLimit) + of(PairState::kOutlier);
  }

  std::array<uint64_t, 5> states{};
  uint64_t stalled = 0;
  uint64_t held_up = 0;  // For as long as a stalled pair, but without a retransmission.
  uint64_t slow = 0;
  uint64_t narrow = 0;
  double slow_us = 0;  // The sums, over those pairs.
  double typical_us = 0;
  double narrow_gbps = 0;
  double typical_gbps = 0;
  uint64_t broken_from_it = 0;
  uint64_t broken_to_it = 0;
  uint64_t ran_apart = 0;  // The pairs that failed because their nodes ran at different times.
  uint64_t troubled_inside_a_switch = 0;
  uint64_t paths = 0;
  uint64_t failed_paths = 0;
  uint64_t failed_at_a_size = 0;
  uint64_t cut_off = 0;
  uint64_t flapping = 0;
  Failures flaps;  // Those of the flapping pairs.
  // The first pair for each outcome and failing size.
  std::map<std::pair<protocol::Outcome, uint32_t>, Sample> samples;
};

bool FoundNobody(const Table& table, const Cell& cell) {
  using protocol::Outcome;
  const Outcome outcome = table.complaint(cell).outcome;
  return outcome == Outcome::kRejected || outcome == Outcome::kUnreachable ||
         outcome == Outcome::kTimeout;
}

// A node that fails by itself, or dies, may also be gone before its peers start. So the times
// explain a pair only if each of its ends has looked for the other in vain.
bool MissedEachOther(const Table& table, Nic from, Nic to) {
  return FoundNobody(table, table.at(from, to)) && FoundNobody(table, table.at(to, from)) &&
         table.run_log().RanApart(from.node, to.node);
}

void AddPair(const Table& table, const Suspect& suspect, Nic from, Nic to,
             ExplainedPairs& explained) {
  const Cell& cell = table.at(from, to);
  ++explained.states[static_cast<size_t>(cell.state)];
  explained.paths += cell.paths;
  if (!IsTroubled(cell)) return;
  if (cell.state == PairState::kFailed)
    explained.failed_paths += std::max<uint8_t>(cell.failed_paths, 1);
  if (MissedEachOther(table, from, to)) ++explained.ran_apart;
  if (table.ShareASwitch(from, to)) ++explained.troubled_inside_a_switch;
  if (const auto failed = table.failures().find({from, to});
      failed != table.failures().end() && table.IsFlapping(cell)) {
    if (explained.flapping++ == 0) explained.flaps = failed->second;
    explained.flaps.first = std::min(explained.flaps.first, failed->second.first);
    explained.flaps.last = std::max(explained.flaps.last, failed->second.last);
  }
  if (table.WasCutOff(cell)) ++explained.cut_off;
  if (cell.stalled) ++(LostAPacket(table, from, to) ? explained.stalled : explained.held_up);
  if (cell.state != PairState::kFailed && table.IsSlow(from, to)) {
    ++explained.slow;
    explained.slow_us += cell.latency_us;
    explained.typical_us += table.latency(from, to).typical;
  }
  if (table.IsNarrow(from, to)) {
    ++explained.narrow;
    explained.narrow_gbps += cell.gbps;
    explained.typical_gbps += table.bandwidth(from, to).typical;
  }
  if (const Way way = BrokenWay(table, from, to); way != Way::kUnknown)
    ++((way == Way::kForward) == (suspect.node == from.node) ? explained.broken_from_it
                                                             : explained.broken_to_it);
  if (cell.state == PairState::kOutlier) return;
  const Complaint& complaint = table.complaint(cell);
  if (complaint.failing_size != 0) ++explained.failed_at_a_size;
  ++explained.samples
        .try_emplace({complaint.outcome, complaint.failing_size}, ExplainedPairs::Sample{from, to})
        .first->second.count;
}

class EvidenceWriter {
 public:
  EvidenceWriter(const Table& table, const ExplainedPairs& explained, Suspect& suspect)
      : table_(table), explained_(explained), suspect_(suspect) {}

  void Write(bool has_storm) {
    suspect_.title = TitleOf(table_, suspect_);
    if (suspect_.kind == Kind::kFabric && IsOnlyBetweenRails())
      suspect_.title = "the ways between the rails";
    suspect_.bad_pairs = explained_.troubled();
    for (const PairState state :
         {PairState::kOutlier, PairState::kMissedLimit, PairState::kFailed}) {
      if (explained_.of(state) != 0) suspect_.worst = state;
    }
    AddSilence();
    AddInterruption();
    AddRunningApart();
    AddPorts();
    AddFailedSetUp();
    AddCounts();
    AddDirection();
    AddSwitch();
    // A storm is the more exact cause.
    if (!has_storm) AddCutOff();
    AddFlaps();
    AddFailures();
    AddOutliers();
    AddDoubt();
    suspect_.evidence.insert(suspect_.evidence.end(), counters_.begin(), counters_.end());
    suspect_.why = absl::StrJoin(reasons_, "; ");
    advice_.emplace_back(WhereToLook());
    suspect_.advice = absl::StrJoin(advice_, " ");
  }

 private:
  bool IsOnlyBetweenRails() const {
    const Shape& shape = table_.shape();
    return shape.cross_rail && explained_.reported() <= shape.pairs() - shape.pairs() / shape.rails;
  }

  void AddSilence() {
    if (suspect_.kind != Kind::kNode || !FellSilent(table_, *suspect_.node)) return;
    const NodeRecord& node = table_.node(*suspect_.node);
    const bool has_all_pairs = table_.HasToldOfAllItsPairs(*suspect_.node);
    if (has_all_pairs) {
      reasons_.emplace_back("it fell silent after its pairs, before the end of the load");
    } else if (node.spoke) {
      reasons_.push_back(absl::StrFormat("it fell silent after %u of its %u pairs",
                                         node.pairs_reported, table_.pairs_of_a_node()));
    } else {
      reasons_.emplace_back("it said nothing");
    }
    advice_.emplace_back(!has_all_pairs && explained_.troubled() == 0 && explained_.reported() != 0
                             ? "Its peers reached it, so its output may have been lost on the way."
                             : "See whether it is up, and what the launcher says of its process.");
    suspect_.worst = PairState::kFailed;
  }

  void AddInterruption() {
    if (suspect_.kind == Kind::kNode && table_.node(*suspect_.node).interrupted)
      reasons_.emplace_back("a signal ended it early");
  }

  void AddRunningApart() {
    if (2 * explained_.ran_apart <= explained_.troubled()) return;
    reasons_.emplace_back(
        "by their own clocks, the two ends of its pairs never ran at the same time");
    advice_.emplace_back("Start all the nodes at once: raise the launcher's fan-out, or --wait.");
  }

  void AddPorts() {
    constexpr size_t kMostPorts = 2;
    if (suspect_.kind != Kind::kNode && suspect_.kind != Kind::kNic) return;
    for (auto port = table_.ports().lower_bound({*suspect_.node, 0});
         port != table_.ports().end() && port->first.node == suspect_.node; ++port) {
      const auto& [nic, news] = *port;
      if (suspect_.rail.value_or(nic.rail) != nic.rail) continue;
      if (news.listener.outcome != protocol::Outcome::kOk && std::exchange(can_serve_, false)) {
        reasons_.push_back("it could not serve: " + news.listener.message);
        advice_.push_back(news.listener.advice);
      }
      if (news.counters.moved.empty() || counters_.size() == kMostPorts) continue;
      counters_.push_back(absl::StrFormat("%s, %s port %u, for the whole port: %s",
                                          table_.NameOf(nic), news.counters.device,
                                          news.counters.port, news.counters.Describe()));
    }
  }

  // A node whose probes all fail at once has left before its peers call, so what they saw misleads.
  void AddFailedSetUp() {
    if (suspect_.kind != Kind::kNode && suspect_.kind != Kind::kNic) return;
    for (const auto& [key, sample] : explained_.samples) {
      const Complaint& complaint = table_.complaint(table_.at(sample.from, sample.to));
      if (!can_serve_ || complaint.outcome != protocol::Outcome::kSetupFailed ||
          sample.from.node != suspect_.node)
        continue;
      reasons_.push_back("it could not set up its probes: " + complaint.message);
      if (!complaint.advice.empty()) advice_.push_back(complaint.advice);
    }
  }

  void AddCounts() {
    if (explained_.troubled() == 0) return;
    std::vector<std::string> parts;
    for (const auto& [state, verb] : {std::pair(PairState::kFailed, "failed"),
                                      std::pair(PairState::kMissedLimit, "missed a limit"),
                                      std::pair(PairState::kOutlier, "stood out")}) {
      if (explained_.of(state) != 0)
        parts.push_back(absl::StrFormat("%u %s", explained_.of(state), verb));
    }
    const char* whose = "that it has a part in";
    if (suspect_.kind == Kind::kGroup) whose = "between it and the rest";
    if (suspect_.kind == Kind::kUplink) whose = "that cross them";
    reasons_.push_back(absl::StrFormat("of the %s %s, %s", Count(explained_.reported(), "pair"),
                                       whose, absl::StrJoin(parts, ", ")));
    if (suspect_.kind == Kind::kGroup) reasons_.emplace_back("its members reach each other");
    if (suspect_.kind == Kind::kDirection) reasons_.emplace_back("the other direction works");
  }

  // Where packets were only lost, the NIC's own counters say more than the probes can.
  void AddDirection() {
    if (suspect_.kind == Kind::kPair && explained_.slow != 0)
      reasons_.emplace_back(
          "the delay may be in one direction alone, as a round trip cannot show which");
    if ((suspect_.kind != Kind::kNode && suspect_.kind != Kind::kNic) || explained_.troubled() == 0)
      return;
    const auto nearly_all = [&](uint64_t count) { return 5 * count >= 4 * explained_.troubled(); };
    bool from_it = nearly_all(explained_.broken_from_it);
    bool to_it = nearly_all(explained_.broken_to_it);
    if (!from_it && !to_it && explained_.of(PairState::kFailed) == 0) {
      for (const Nic nic : NicsOf(table_, suspect_)) {
        const auto port = table_.ports().find(nic);
        if (port == table_.ports().end()) continue;
        from_it |= ValueOf(port->second.counters.moved, Signal::kLostFromIt) != 0;
        to_it |= ValueOf(port->second.counters.moved, Signal::kLostToIt) != 0;
      }
    }
    if (from_it == to_it) return;
    reasons_.emplace_back(from_it ? "the trouble is with what it sends"
                                  : "the trouble is with what is sent to it");
  }

  void AddSwitch() {
    if (suspect_.kind == Kind::kSwitch)
      reasons_.push_back(absl::StrFormat("%u of those never leave the switch",
                                         explained_.troubled_inside_a_switch));
    if (suspect_.kind != Kind::kUplink) return;
    reasons_.emplace_back("pairs that stay inside a switch do not show it");
    if (explained_.failed_paths == 0 || explained_.failed_paths >= explained_.paths) return;
    reasons_.push_back(absl::StrFormat(
        "%u of %u connections failed, each on a path of its own, so some paths work",
        explained_.failed_paths, explained_.paths));
  }

  void AddCutOff() {
    if (explained_.cut_off == 0) return;
    suspect_.causes.emplace_back(kCutOff);
    reasons_.push_back(Count(explained_.cut_off, "pair") +
                       " passed before the load, and got no answer after it");
    advice_.emplace_back(kWhereToLookForACutOff);
  }

  void AddFlaps() {
    if (explained_.flapping == 0) return;
    suspect_.causes.emplace_back("flapping");
    reasons_.push_back(
        Count(explained_.flapping, "pair") + " passed at other times, and failed between " +
        MomentText(explained_.flaps.first) + " and " + MomentText(explained_.flaps.last));
  }

  // A node that dies or freezes in the middle of a probe also fails it at some size. But that
  // strikes only two probes on each rail, and the others pass or fail to connect.
  bool DoesTheSizeMatter() const {
    const uint64_t at_a_size = explained_.failed_at_a_size;
    if (4 * at_a_size < 3 * explained_.of(PairState::kFailed)) return false;
    if (suspect_.kind != Kind::kNode && suspect_.kind != Kind::kNic) return true;
    return !FellSilent(table_, *suspect_.node) && 2 * at_a_size > explained_.reported();
  }

  void AddFailures() {
    constexpr size_t kMostSamples = 2;
    std::vector<ExplainedPairs::Sample> samples;
    samples.reserve(explained_.samples.size());
    for (const auto& [key, sample] : explained_.samples) samples.push_back(sample);
    std::ranges::stable_sort(samples, std::greater(), &ExplainedPairs::Sample::count);
    for (size_t i = 0; i < std::min(samples.size(), kMostSamples); ++i) {
      const auto& [from, to, count] = samples[i];
      const Complaint& complaint = table_.complaint(table_.at(from, to));
      const std::string outcome =
          complaint.outcome == protocol::Outcome::kOk
              ? ""
              : std::string(Name(complaint.outcome)) + " (" + complaint.phase + "): ";
      suspect_.evidence.push_back(
          absl::StrFormat("%s to %s%s: %s%s", table_.NameOf(from), table_.NameOf(to),
                          count > 1 ? absl::StrFormat(", and %u more", count - 1) : "", outcome,
                          complaint.message));
    }
    if (samples.empty()) return;
    const Complaint& usual = table_.complaint(table_.at(samples[0].from, samples[0].to));
    if (usual.failing_size == 0) {
      if (advice_.empty() && !usual.advice.empty()) advice_.push_back(usual.advice);
      return;
    }
    if (!DoesTheSizeMatter()) return;
    reasons_.push_back(absl::StrFormat("pings of %u bytes pass, and those of %u fail",
                                       usual.passing_size, usual.failing_size));
    advice_.emplace_back(
        "A hop's MTU is too small: each needs about 80 bytes more than the path MTU, and `rping "
        "--sizes auto` finds the limit.");
  }

  void AddOutliers() {
    const auto mean = [](double sum, uint64_t count) { return sum / static_cast<double>(count); };
    if (explained_.slow != 0)
      reasons_.push_back(absl::StrFormat("a ping takes %.1f us, where %.1f us is typical",
                                         mean(explained_.slow_us, explained_.slow),
                                         mean(explained_.typical_us, explained_.slow)));
    if (explained_.narrow != 0) {
      reasons_.push_back(
          "the rate is " + RateText(1e9 * mean(explained_.narrow_gbps, explained_.narrow)) +
          ", where " + RateText(1e9 * mean(explained_.typical_gbps, explained_.narrow)) +
          " is typical");
      advice_.emplace_back("`rping --list-devices` shows each link's rate and PCIe slot.");
    }
    if (explained_.held_up != 0 && explained_.stalled == 0)
      reasons_.push_back(
          Count(explained_.held_up, "pair") +
          " had a long wait, though no packet was sent again, as when a host freezes");
    // Where most pairs failed, the wait for a retransmission is only how they failed.
    if (explained_.stalled != 0 && 2 * explained_.of(PairState::kFailed) <= explained_.troubled()) {
      reasons_.push_back(Count(explained_.stalled, "pair") + " waited for a retransmission");
      advice_.emplace_back(
          "Packets are being lost: look at the error counters, and at the PFC and ECN settings.");
    }
  }

  // For a suspect that rests on nothing but a few lost packets.
  void AddDoubt() {
    constexpr uint64_t kFewLosses = 10;
    if (suspect_.kind == Kind::kLossyGroup) {
      reasons_.push_back(DoubtAbout(suspect_));
      advice_.emplace_back(kHowToGetMoreLosses);
      return;
    }
    if (explained_.stalled == 0 || explained_.stalled != explained_.troubled() ||
        explained_.stalled >= kFewLosses || explained_.of(PairState::kFailed) != 0)
      return;
    if (suspect_.kind == Kind::kPair) {
      reasons_.emplace_back(kTooFewLossesOnAPath);
    } else if (suspect_.switch_index) {
      reasons_.emplace_back(
          "so few losses leave some doubt between a switch, its uplinks and several of its NICs");
    } else {
      return;
    }
    advice_.emplace_back(kHowToGetMoreLosses);
  }

  const char* WhereToLook() const {
    switch (suspect_.kind) {
      case Kind::kNode:
        return "Start with that host: its kernel log, its driver and its network settings.";
      case Kind::kNic: return "Start with that NIC, its cable and its switch port.";
      case Kind::kDirection:
      case Kind::kPair:
        return "Both ends work with others, if there are any, so start with the path between them: "
               "a route, a filter or one link of a bundle.";
      case Kind::kLossyGroup:
        return "Look both at their NICs and cables, and at the switches that they share.";
      case Kind::kGroup:
        return "Start with what the group shares: its switch, and that switch's uplinks.";
      case Kind::kSwitch: return "Start with that switch: its power, its log and its settings.";
      case Kind::kUplink:
        return "A host cannot see which uplink or spine it used, so start with the error counters "
               "of the uplinks, at both of their ends.";
      case Kind::kRail:
      case Kind::kFabric: break;
    }
    if (suspect_.peer_rail || (suspect_.kind == Kind::kFabric && IsOnlyBetweenRails()))
      return "Start with the routes between the rails. If they are not meant to be joined, leave "
             "out --cross-rail.";
    return "No one node explains it, so start with the switches, and with the settings that all "
           "the nodes share.";
  }

  const Table& table_;
  const ExplainedPairs& explained_;
  Suspect& suspect_;
  bool can_serve_ = true;
  std::vector<std::string> reasons_;
  std::vector<std::string> advice_;
  std::vector<std::string> counters_;
};

}  // namespace

std::string TitleOf(const Table& table, const Suspect& suspect) {
  constexpr size_t kMostNamed = 8;
  const std::string node = suspect.node ? table.node(*suspect.node).name : "";
  const std::string peer = suspect.peer ? table.node(*suspect.peer).name : "";
  std::string rails = suspect.rail ? absl::StrFormat("rail %u", *suspect.rail) : "";
  if (suspect.peer_rail) absl::StrAppendFormat(&rails, " and rail %u", *suspect.peer_rail);
  const std::string on_rails = rails.empty() ? "" : ", on " + rails;
  std::vector<std::string> members;
  for (size_t i = 0; i < std::min(suspect.members.size(), kMostNamed); ++i)
    members.push_back(table.node(suspect.members[i]).name);
  if (suspect.members.size() > kMostNamed)
    members.push_back(absl::StrFormat("and %u more", suspect.members.size() - kMostNamed));
  switch (suspect.kind) {
    case Kind::kNode: return "node " + node;
    case Kind::kNic: return "the NIC of " + node + " on " + rails;
    case Kind::kDirection: return "the direction from " + node + " to " + peer + on_rails;
    case Kind::kPair: return "the path between " + node + " and " + peer + on_rails;
    case Kind::kGroup:
    case Kind::kLossyGroup: return "the group " + absl::StrJoin(members, ", ") + on_rails;
    case Kind::kRail: return suspect.peer_rail ? "the way between " + rails : rails;
    case Kind::kFabric: return "the whole fabric";
    case Kind::kSwitch: return "the switch " + table.switches()[*suspect.switch_index];
    case Kind::kUplink:
      if (!suspect.switch_index) return "the links between the switches";
      return "the uplinks of " + table.switches()[*suspect.switch_index] +
             (suspect.peer_switch ? " or " + table.switches()[*suspect.peer_switch] : "");
  }
  return "";
}

std::string DoubtAbout(const Suspect& group) {
  return "all the losses were from or to these nodes, but so few cannot show whether their NICs "
         "are at fault, or " +
         group.shared_part;
}

std::vector<Suspect> WithEvidence(const Table& table, const Blame& blame) {
  std::vector<ExplainedPairs> explained_by_suspect(blame.suspects.size());
  table.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
    if (const std::optional<size_t> place = blame.CountedFor(from, to))
      AddPair(table, blame.suspects[*place], from, to, explained_by_suspect[*place]);
  });
  const bool has_storm = !StormSources(table).empty();
  std::vector<Suspect> suspects;
  for (size_t i = 0; i < explained_by_suspect.size(); ++i) {
    Suspect suspect = blame.suspects[i];
    const bool is_silent = suspect.kind == Kind::kNode && FellSilent(table, *suspect.node);
    if (explained_by_suspect[i].troubled() == 0 && !is_silent) continue;
    EvidenceWriter(table, explained_by_suspect[i], suspect).Write(has_storm);
    suspects.push_back(std::move(suspect));
  }
  std::ranges::stable_sort(suspects, std::greater(), [](const Suspect& suspect) {
    return std::pair(suspect.worst, suspect.bad_pairs);
  });
  return suspects;
}

}  // namespace simverbs::mesh
