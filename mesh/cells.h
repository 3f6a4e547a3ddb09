// The words on a line of a hosts file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace simverbs::mesh {

// "hosts:4: ...". Line 0 is the whole file.
absl::Status Mistake(const std::string& file, size_t line, const std::string& what);

// Blanks, commas and semicolons stand between cells, but not inside quotes or brackets. Between two
// commas or semicolons is a cell even if it is empty. Those at the end are left out, as is a
// comment.
std::vector<std::string> CellsOf(std::string_view line);

// The names that one such as "rack[1-2]n[01-04,09]" stands for, as in Slurm and pdsh. Nothing if a
// range makes no sense, or if there are more than kMaxNodes.
std::optional<std::vector<std::string>> ExpandRanges(const std::string& word);
std::string WhyNotRanges(const std::string& word);

// Without the brackets or the "/24" that an address may come with. Any other word stays as it is.
std::string BareAddress(const std::string& word);
bool IsAddress(const std::string& word);

// Neither an address, a range nor a setting.
bool IsPlainWord(const std::string& cell);

}  // namespace simverbs::mesh
