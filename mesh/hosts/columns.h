// Chooses the columns of a table that hold the name, the rails and the switches.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cells.h"

namespace simverbs::mesh::hosts {

// A row may be shorter than the header. Any cells beyond the header are empty.
struct Grid {
  Row header{};
  std::vector<Row> rows{};
};

// Each column is given by its index.
struct Columns {
  std::optional<size_t> name{};  // Without one, a node is called by its first address.
  std::vector<size_t> rails{};
  std::vector<size_t> switches{};  // None, one for the node, or one for each rail.
  Words warnings{};
};

// `rails` is the value of --rails. An error does not yet name the file and the line.
absl::StatusOr<Columns> ChooseColumns(const Grid& grid, const std::string& rails);

}  // namespace simverbs::mesh::hosts
