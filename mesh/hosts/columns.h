// Chooses the columns of a table that hold the name, the rails and the switches.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cells.h"
#include "headings.h"

namespace simverbs::mesh::hosts {

struct Column {
  bool operator==(const Column& other) const { return index == other.index; }

  size_t index = 0;
  Heading heading{};
  bool has_addresses = false;
  bool has_letters = false;
  bool is_shared = false;  // Two rows or more have each of its values, on average.
};
using ColumnList = std::vector<Column>;

struct Columns {
  std::optional<Column> name{};  // Without one, a node is called by its first address.
  ColumnList rails{};
  ColumnList switches{};  // None, one for the node, or one for each rail.
  Words warnings{};
};

// `rails` is the value of --rails. An error does not yet name the file and the line.
absl::StatusOr<Columns> ChooseColumns(const Grid& grid, const std::string& rails);

// switch_columns.cc: those of `columns` that hold the switches of `rails`.
absl::StatusOr<ColumnList> SwitchesOf(const ColumnList& columns, const ColumnList& rails,
                                      Words& warnings);

// Whether the headings differ only in their one number. The two numbers of "mlx5_2" or "ibp24s0"
// only tell where a card sits.
bool AreCounted(const ColumnList& columns);
void SortByNumber(ColumnList& columns);

// "'Rail 0', 'Rail 1'".
std::string Listed(const ColumnList& columns);

template <typename Test>
ColumnList Where(ColumnList columns, Test test) {
  std::erase_if(columns, [&](const Column& column) { return !test(column); });
  return columns;
}

inline ColumnList WithSubject(const ColumnList& columns, Subject subject) {
  return Where(columns, [&](const Column& column) { return column.heading.subject == subject; });
}

}  // namespace simverbs::mesh::hosts
