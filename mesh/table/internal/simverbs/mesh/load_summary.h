// What each NIC did in the load rounds, pattern by pattern.
#pragma once

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// A connection carries its WRITEs in order, so each has one that is half done when the step ends.
// These are the bytes of those, for all the connections to the flow's target.
uint64_t UnfinishedBytes(const Table& table, const LoadResult& flow);

// Whether a low rate of the flow says something about the fabric. It does not if the WRITEs are too
// small to fill a link, if it spent much of the step connecting, or if those that are half done
// when the step ends, and so do not count, are over a tenth of what the link can carry in the step.
bool HasATellingRate(const Table& table, const LoadResult& flow);

// The rate that a NIC should reach under load: that of its link, or of its rail if that is lower.
double FullRateOf(const Table& table, Nic nic);
bool IsAGoodRateFor(const Table& table, Nic nic, double gbps);
// The NICs that took a good rate in some step.
std::set<Nic> GoodReceivers(const Table& table);
// The NICs that had two or more targets to themselves and were slow with all, though each of those
// took a good rate from others.
std::set<Nic> SlowWithEveryone(const Table& table);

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
