// What each NIC did in the load rounds, pattern by pattern.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// Whether the step was long enough for a low rate to mean something by itself. The WRITEs that are
// half done when a step ends do not count, and in a short step those can be a large part.
inline bool HasASteadyRate(const LoadResult& flow) { return flow.gbps != 0 && flow.seconds >= 0.1; }

// What was written to one NIC in one step.
struct Intake {
  double gbps() const;

  uint32_t step = 0;
  Pattern pattern = Pattern::kIncast;
  Nic nic{};
  std::vector<Nic> senders{};
  std::vector<double> rates{};  // In Gb/s, for each sender.
};

// In the order of the steps.
std::vector<Intake> IntakesOf(const Table& table);

struct NicUnderLoad {
  // Each has a figure for each step in which there was one.
  std::vector<double> sent_gbps;
  std::vector<double> received_gbps;
  std::vector<double> fairness;  // Among those that wrote to it at once.
  std::vector<double> ping_us;   // The medians.
  double max_ping_us = 0;
  std::vector<PortCounter> counters;
};

using LoadSummary = std::map<Pattern, std::map<Nic, NicUnderLoad>>;

LoadSummary SummariseLoad(const Table& table);

// Each of these is 0 for no values.
double MeanOf(std::span<const double> values);
double MedianOf(std::vector<double> values);
// Jain's index: 1 if all are equal, and 1/n if one of n has everything.
double FairnessOf(std::span<const double> rates);

}  // namespace simverbs::mesh
