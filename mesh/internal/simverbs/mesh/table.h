// All that the nodes of one run have said, in 20 bytes for each pair. A later line about the same
// thing replaces an earlier one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/mesh/line.h"

namespace simverbs::mesh {

// In the order of how bad they are.
enum class PairState : uint8_t { kOk, kUnreported, kOutlier, kMissedLimit, kFailed };

// "ok", "unreported", "outlier", "missed-limit", "failed".
std::string_view Name(PairState state);

struct Cell {
  PairState state = PairState::kUnreported;
  Reach reach = Reach::kNothing;
  Lost lost = Lost::kUnknown;
  bool stalled = false;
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

struct NodeRecord {
  std::string name{};  // Empty if no line has named it.
  bool spoke = false;
  bool ended = false;
  uint64_t pairs_told = 0;
};

// What the better pairs achieve, and beyond which a pair is an outlier. Each is 0 if it is not
// known.
struct Norm {
  double typical = 0;
  double threshold = 0;
};

class Table {
 public:
  // The limits apply besides those that the nodes had.
  explicit Table(const Limits& limits) : limits_(limits) {}

  // The first line sets the shape. One that disagrees with earlier ones is counted, and left out.
  void Add(const Line& line);
  // Gives a node its name without a line of its own.
  void Expect(const Shape& shape, uint32_t node, const std::string& name);
  // Finds the outliers. Call it once, after the last line.
  void Finish();

  bool empty() const { return cells_.empty(); }
  const Shape& shape() const { return shape_; }
  const NodeRecord& node(uint32_t index) const { return nodes_[index]; }
  const Cell& at(Nic from, Nic to) const { return cells_[PlaceOf(from, to)]; }
  const Complaint& complaint(const Cell& cell) const { return *complaints_[cell.complaint]; }
  const std::map<Nic, PortNews>& ports() const { return ports_; }
  uint64_t foreign_lines() const { return foreign_lines_; }

  uint64_t count(PairState state) const { return counts_[static_cast<size_t>(state)]; }
  const Norm& latency() const { return latency_; }
  const Norm& bandwidth() const { return bandwidth_; }
  bool IsSlow(const Cell& cell) const {
    return latency_.threshold != 0 && cell.latency_us > latency_.threshold;
  }
  bool IsNarrow(const Cell& cell) const {
    return cell.gbps != 0 && cell.gbps < bandwidth_.threshold;
  }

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
  size_t PlaceOf(Nic from, Nic to) const {
    const size_t row = size_t{from.node} * shape_.rails + from.rail;
    return (row * shape_.nodes + to.node) * shape_.rails_per_peer() +
           (shape_.cross_rail ? to.rail : 0);
  }
  bool Agrees(uint32_t node, const std::string& name) const {
    return nodes_[node].name.empty() || nodes_[node].name == name;
  }
  void Begin(const Shape& shape);
  void AddPair(Nic from, const PairResult& pair);
  uint32_t Keep(Complaint complaint);
  // The figures of the pairs that passed, the smallest first.
  std::vector<float> Sorted(float Cell::*figure) const;

  Limits limits_;
  Shape shape_;
  std::vector<NodeRecord> nodes_;
  std::vector<Cell> cells_;
  std::map<Nic, PortNews> ports_;
  std::map<Complaint, uint32_t> complaint_numbers_;
  std::vector<const Complaint*> complaints_;
  uint64_t foreign_lines_ = 0;
  std::array<uint64_t, 5> counts_{};
  Norm latency_;
  Norm bandwidth_;
};

}  // namespace simverbs::mesh
