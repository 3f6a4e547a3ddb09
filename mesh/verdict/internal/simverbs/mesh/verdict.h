// Whether a mesh passes: its suspects, and what else speaks against it. A plain value, but for the
// table that it refers to.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "simverbs/mesh/load_summary.h"
#include "simverbs/mesh/suspects.h"

namespace simverbs::mesh {

struct VerdictOptions {
  bool simulated = false;
  bool strict = false;    // A suspect, an outlier or a gap in the lines fails the mesh too.
  std::string command{};  // That asks for the verdict.
};

struct Verdict {
  // The table must be finished, and outlive the verdict.
  Verdict(const Table& table, const VerdictOptions& options, uint64_t damaged_lines);

  bool passed() const;

  const Table& table;
  const bool simulated;
  const bool strict;
  const std::string command;
  std::vector<Suspect> suspects;
  const LoadSummary load;
  std::vector<std::string> problems;  // What fails the run besides its pairs.
  std::vector<std::string> warnings;
  std::string charts;  // As World::HtmlCharts.
};

// The pairs that failed at one time and passed at another.
std::vector<std::pair<Nic, Nic>> FlappingPairs(const Table& table);

}  // namespace simverbs::mesh
