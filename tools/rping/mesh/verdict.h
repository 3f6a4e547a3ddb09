// What a whole mesh comes to, and its forms for people and for machines.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "simverbs/mesh/suspects.h"

namespace simverbs::tools::rping {

struct MeshVerdict {
  // The table must be finished, and outlive the verdict.
  MeshVerdict(const mesh::Table& table, bool simulated);

  bool passed() const;
  // "64 nodes, 8 rails, 32256 pairs: 31248 ok, 1008 failed", and what is typical of them.
  std::vector<std::string> Totals() const;

  const mesh::Table& table;
  const bool simulated;
  const std::vector<mesh::Suspect> suspects;
  std::vector<std::string> problems;  // What fails the run besides its pairs.
  std::vector<std::string> warnings;
};

// To stdout.
void Print(const MeshVerdict& verdict);
// These two write as they go, as there can be millions of pairs.
void WriteJson(const MeshVerdict& verdict, std::ostream& out);
void WriteHtml(const MeshVerdict& verdict, std::ostream& out);

}  // namespace simverbs::tools::rping
