// All that the nodes have said, in 24 bytes for each pair. Where several lines tell of one pair the
// worst counts, and counters add up, so the order of the lines makes no difference.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/mesh/flows.h"
#include "simverbs/mesh/intake.h"
#include "simverbs/mesh/line.h"
#include "simverbs/mesh/run_log.h"

namespace simverbs::mesh {

// In the order of how bad they are.
enum class PairState : uint8_t { kOk, kUnreported, kOutlier, kMissedLimit, kFailed };

// "ok", "unreported", "outlier", "missed-limit", "failed".
std::string_view Name(PairState state);

struct Cell {
  PairState state = PairState::kUnreported;
  Reach reach = Reach::kNothing;
  Lost lost = Lost::kUnknown;
  bool stalled : 1 = false;
  bool may_have_met_tests : 1 = false;
  uint8_t paths = 0;  // Those of the worst result.
  uint8_t failed_paths = 0;
  uint16_t passes = 0;  // How many results were no failures, as far as that fits.
  float latency_us = 0;
  float max_latency_us = 0;
  float gbps = 0;
  uint32_t complaint = 0;  // For Table::complaint.
};

// Why a pair failed or missed a limit. Pairs with the same words share one.
struct Complaint {
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the compiler's own comparison.
  auto operator<=>(const Complaint&) const = default;

  protocol::Outcome outcome = protocol::Outcome::kOk;
  uint32_t passing_size = 0;
  uint32_t failing_size = 0;
  std::string phase{};
  std::string message{};
  std::string advice{};
};

struct Moment {
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the compiler's own comparison.
  auto operator<=>(const Moment&) const = default;

  double time = 0;  // As Line::time.
  uint64_t round = 0;
};

// "2026-12-29 15:04:05 UTC", or on the simulator "2.003 s".
std::string DateText(double time);
// That and "(round 3)"; or only "round 3", for a line without a time.
std::string MomentText(const Moment& moment);

struct Failures {
  uint64_t count = 0;
  Moment first{};
  Moment last{};
};

// How far from the typical pair one may be. Without a margin the run's own noise has a say.
struct Margins {
  static constexpr double kBandwidthShare = 0.75;

  std::optional<double> latency_factor{};
  std::optional<double> bandwidth_share{};
  // For how long a sound node may do nothing, because its processors are busy.
  double longest_standstill_seconds = 0;
};

// What the nodes were told to send, as far as that bears on which figures are good. Where they
// differ, it allows for them all.
struct Workload {
  void Add(const Started& start);
  // The rate of small WRITEs may be limited by the hosts. That of tiny ones also depends on the
  // round trip, however deep the queue is.
  bool has_small_writes() const { return smallest_write_bytes < 16 << 10; }
  bool has_tiny_writes() const { return smallest_write_bytes < 1 << 10; }
  // The rate that the depth of the queue surely allows a pair with such a ping.
  double GbpsOfTheQueue(double ping_us) const;

  // These two are as in Started, and 0 if no node says.
  uint32_t ping_bytes = 0;
  uint32_t largest_ping_bytes = 0;
  uint32_t smallest_write_bytes = kUsualWriteBytes;
  uint32_t largest_write_bytes = kUsualWriteBytes;
  uint64_t queued_bytes = UINT64_MAX;
};

struct NodeRecord {
  std::string name{};  // Empty if no line has named it.
  bool spoke = false;
  bool ended = false;
  bool interrupted = false;  // By a signal, in any of its runs.
  uint64_t pairs_reported = 0;
};

// What the better pairs achieve, and beyond which a pair is an outlier. Each is 0 if it is not
// known.
struct Norm {
  double typical = 0;
  double threshold = 0;
  bool is_widened = false;  // Only the noise of the run keeps some pairs from being outliers.
  // What a few NICs achieve among themselves, if it is far better and a switch may explain that.
  double best_of_a_few = 0;
  // Up to this, a ping that is beyond the threshold may only have waited behind a large one.
  double most_by_chance = 0;
};

class Table {
 public:
  static constexpr size_t kMaxFailedPairs = 200'000;

  // The limits apply besides those that the nodes had.
  Table(const Limits& limits, const Margins& margins) : limits_(limits), margins_(margins) {}

  // The first line sets the shape. One that disagrees with earlier ones is counted, and left out.
  void Add(const Line& line);
  // Gives the nodes their names, addresses and switches without lines of their own.
  void Expect(const Cluster& cluster);
  // Gives those that have no switch the one in the topology. It fails if that has two.
  absl::Status Place(const Topology& topology);
  // Finds the outliers. Call it once, after the last line.
  void Finish();

  bool empty() const { return cells_.empty(); }
  const Shape& shape() const { return shape_; }
  const Workload& workload() const { return workload_; }
  const NodeRecord& node(uint32_t index) const { return nodes_[index]; }
  uint64_t pairs_of_a_node() const { return shape_.pairs() / shape_.nodes; }
  bool HasToldOfAllItsPairs(uint32_t node) const {
    return nodes_[node].pairs_reported >= pairs_of_a_node();
  }
  const Cell& at(Nic from, Nic to) const { return cells_[PlaceOf(from, to)]; }
  const Complaint& complaint(const Cell& cell) const { return *complaints_[cell.complaint]; }
  const std::map<Nic, PortResult>& ports() const { return ports_; }
  const NicInfo& nic(Nic nic) const { return nics_[PlaceOf(nic)]; }
  // "n7 rail 2", or with one rail "n7".
  std::string NameOf(Nic nic) const;
  std::vector<Nic> Nics() const;
  // The switches that are known, in the order of the hosts file.
  const std::vector<std::string>& switches() const { return switches_; }
  std::optional<uint32_t> SwitchOf(Nic nic) const { return switch_of_[PlaceOf(nic)]; }
  // It is false if a switch is not known.
  bool ShareASwitch(Nic one, Nic other) const {
    return SwitchOf(one) && SwitchOf(one) == SwitchOf(other);
  }
  // So is this.
  bool CrossesUplinks(Nic one, Nic other) const {
    return SwitchOf(one) && SwitchOf(other) && !ShareASwitch(one, other);
  }
  const Loads& loads() const { return loads_; }
  // They began the load after their peers. The table has left out the flows of their rails.
  const std::set<Nic>& late_nics() const { return late_nics_; }
  // There must be a load.
  uint32_t last_step() const { return loads_.rbegin()->first.first; }
  const std::vector<Intake>& intakes() const { return intakes_; }
  // By client and server, for the first kMaxFailedPairs that failed.
  const std::map<std::pair<Nic, Nic>, Failures>& failures() const { return failures_; }
  uint64_t probes() const { return probes_; }
  uint64_t failed_probes() const { return failed_probes_; }

  const RunLog& run_log() const { return run_log_; }
  uint64_t foreign_lines() const { return foreign_lines_; }
  // Why the lines seem to be of more than one cluster; empty if they do not.
  std::string WhySeveralClusters() const;
  // Why each limit that could not be checked could not.
  std::vector<std::string> UncheckedLimits() const;
  double bandwidth_share() const {
    return margins_.bandwidth_share.value_or(Margins::kBandwidthShare);
  }
  double longest_standstill_seconds() const { return margins_.longest_standstill_seconds; }

  uint64_t count(PairState state) const { return counts_[static_cast<size_t>(state)]; }
  // The norms are by the rails' link rate in Gb/s, which is 0 if that of no rail is known.
  const std::map<double, Norm>& latencies() const { return latencies_; }
  const Norm& latency(Nic from, Nic to) const { return latencies_.at(LinkGbps(from, to)); }
  // That of the fastest rails.
  const Norm& latency() const { return latencies_.rbegin()->second; }
  const std::map<double, Norm>& bandwidths() const { return bandwidths_; }
  const Norm& bandwidth(Nic from, Nic to) const { return bandwidths_.at(LinkGbps(from, to)); }
  // That of the fastest rails.
  const Norm& bandwidth() const { return bandwidths_.rbegin()->second; }
  // The link rate that most NICs of the rail have.
  double link_gbps(uint32_t rail) const { return rail_gbps_[rail]; }
  // That of the slower of the two rails.
  double LinkGbps(Nic from, Nic to) const {
    return std::min(link_gbps(from.rail), link_gbps(to.rail));
  }
  // Whether the pair passed before the load, and was not answered after it.
  bool WasCutOff(const Cell& cell) const {
    return complaint(cell).phase.starts_with(kAfterTheLoad);
  }
  // Whether it has both passed and failed otherwise.
  bool IsFlapping(const Cell& cell) const {
    return cell.state == PairState::kFailed && cell.passes != 0 && !WasCutOff(cell);
  }
  bool IsSlow(Nic from, Nic to) const;
  bool IsNarrow(Nic from, Nic to) const {
    const Cell& cell = at(from, to);
    return cell.gbps != 0 && cell.gbps < bandwidth(from, to).threshold &&
           cell.gbps < workload_.GbpsOfTheQueue(cell.latency_us);
  }
  // Whether the WRITEs are large enough for that, and their queue deep enough.
  bool CanFillALink(uint32_t rail) const;

  // Calls `visit(from, to, cell)` for each ordered pair.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (Nic from; from.node < shape_.nodes; ++from.node) {
      for (from.rail = 0; from.rail < shape_.rails; ++from.rail) {
        for (uint32_t node = 0; node < shape_.nodes; ++node) {
          for (uint32_t i = 0; node != from.node && i < shape_.rails_per_peer(); ++i) {
            const Nic to{node, shape_.cross_rail ? i : from.rail};
            visit(from, to, at(from, to));
          }
        }
      }
    }
  }

 private:
  size_t PlaceOf(Nic nic) const { return size_t{nic.node} * shape_.rails + nic.rail; }
  size_t PlaceOf(Nic from, Nic to) const {
    return (PlaceOf(from) * shape_.nodes + to.node) * shape_.rails_per_peer() +
           (shape_.cross_rail ? to.rail : 0);
  }
  bool Agrees(uint32_t node, const std::string& name) const {
    return nodes_[node].name.empty() || nodes_[node].name == name;
  }
  void Begin(const Shape& shape);
  void AddPair(const Line& line, const PairResult& pair);
  void NoteFailure(const Line& line, const PairResult& pair);
  void AddPort(Nic nic, const PortResult& news);
  void AddLoad(Nic nic, const LoadResult& load);
  void ForgetFlowsOutOfStep();
  void NumberSwitches();
  uint32_t Keep(Complaint complaint);
  void ForgetDisprovedLinkRates();
  void FindLinkRates();
  void FindNorms();
  bool IsSlowBothWaysAlike(Nic from, Nic to) const;
  void FindDelayedNics();
  void NoteAddress(Nic nic, const std::string& address);

  Limits limits_;
  Margins margins_;
  Workload workload_;
  Shape shape_;
  std::vector<NodeRecord> nodes_;
  std::vector<Cell> cells_;
  std::map<Nic, PortResult> ports_;
  std::vector<NicInfo> nics_;
  // For each NIC, the least and the greatest address at which it was said to answer.
  std::vector<std::pair<std::string, std::string>> addresses_;
  std::vector<std::string> switches_;
  std::vector<std::optional<uint32_t>> switch_of_;
  Loads loads_;
  std::set<Nic> late_nics_;
  std::vector<Intake> intakes_;
  std::map<std::pair<Nic, Nic>, Failures> failures_;
  RunLog run_log_;
  uint64_t probes_ = 0;
  uint64_t failed_probes_ = 0;
  uint64_t passes_without_rate_ = 0;
  bool nodes_limit_retransmits_ = false;
  std::map<Complaint, uint32_t> complaint_numbers_;
  std::vector<const Complaint*> complaints_;
  uint64_t foreign_lines_ = 0;
  std::array<uint64_t, 5> counts_{};
  std::vector<double> rail_gbps_;
  std::map<double, Norm> latencies_;
  std::map<double, Norm> bandwidths_;
  std::set<Nic> delayed_nics_;  // They are slow both ways alike with several peers.
};

}  // namespace simverbs::mesh
