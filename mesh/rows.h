// A hosts file as rows of cells, less what a spreadsheet or /etc/hosts has put round its nodes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace simverbs::mesh {

struct Row {
  size_t number = 0;  // Of its line.
  std::vector<std::string> cells{};
};

// A header and empty columns are left out, and the cells of a header's switches read "switch=NAME".
absl::StatusOr<std::vector<Row>> RowsOf(std::string_view text, const std::string& file);

// Such as "ib0" or "Rail".
bool IsWordForARail(const std::string& word);

}  // namespace simverbs::mesh
