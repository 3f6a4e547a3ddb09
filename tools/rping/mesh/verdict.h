// What a whole mesh comes to, and its forms for people and for machines.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "plan.h"
#include "simverbs/mesh/load_summary.h"
#include "simverbs/mesh/suspects.h"

namespace simverbs::tools::rping {

struct MeshVerdict {
  // The table must be finished, and outlive the verdict.
  MeshVerdict(const mesh::Table& table, const Plan& plan, uint64_t damaged_lines);

  bool passed() const;
  // "ok", "passed, but with 2 suspects", "failed, with 1 suspect".
  std::string Headline() const;
  // "64 nodes, 8 rails, 32256 pairs: 31248 ok, 1008 failed", what is typical of them, the flaps,
  // and the load.
  std::vector<std::string> Totals() const;
  // For a ticket: "n7 rail 1: mlx5_1 port 1, 10.1.0.8, on leaf2", for the first few of its NICs.
  std::vector<std::string> Whereabouts(const mesh::Suspect& suspect) const;

  const mesh::Table& table;
  const bool simulated;
  const bool strict;
  const std::string command;
  const std::vector<mesh::Suspect> suspects;
  const mesh::LoadSummary load;
  std::vector<std::string> problems;  // What fails the run besides its pairs.
  std::vector<std::string> warnings;
  std::string charts;  // As World::HtmlCharts.
};

// The pairs that failed at one time and passed at another.
std::vector<std::pair<mesh::Nic, mesh::Nic>> FlappingPairs(const mesh::Table& table);

// To stdout.
void Print(const MeshVerdict& verdict);
// These two write as they go, as there can be millions of pairs.
void WriteJson(const MeshVerdict& verdict, std::ostream& out);
void WriteHtml(const MeshVerdict& verdict, std::ostream& out);
std::string ToJunit(const MeshVerdict& verdict);

// load_report.cc: two lines for each pattern, and a table with a row for each NIC.
std::vector<std::string> LoadLines(const MeshVerdict& verdict);
std::string LoadSection(const MeshVerdict& verdict);

}  // namespace simverbs::tools::rping
