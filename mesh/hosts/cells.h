// The text of a hosts file, the cells on its lines, and the ranges and addresses in those.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace simverbs::mesh::hosts {

using Words = std::vector<std::string>;

inline constexpr size_t kMaxFileBytes = size_t{8} << 20;
inline constexpr size_t kMaxCells = 4096;

struct Source {
  std::string path{};
  Words lines{};  // In UTF-8. Line 1 has the index 0.
  size_t bytes = 0;
};

struct Row {
  size_t number = 0;  // Of its line.
  Words cells{};
  std::string comment{};  // In CSV, what is behind the cells, with its # and with single blanks.
};

// A row may be shorter than the header. Any cells beyond the header are empty.
struct Grid {
  Row header{};
  std::vector<Row> rows{};
  char separator = ' ';
};

// `what` names the file in errors, as in "hosts file".
absl::StatusOr<Source> ReadSource(const std::string& path, const std::string& what);
// "hosts:4: ...". Line 0 is the whole file.
std::string At(const std::string& file, size_t line, const std::string& what);

// Such as "------  ---" below a header, or the "sep=;" with which Excel may open a CSV file.
bool IsDecoration(std::string_view line);
// The place of the next such character that is outside quotes.
size_t FindUnquoted(std::string_view line, char wanted, size_t from);
// Up to the first # that is outside quotes.
std::string_view WithoutComment(std::string_view line);
// Blanks, commas and semicolons stand between cells, but not inside quotes or brackets. Between two
// commas or semicolons is a cell even if it is empty. Those at the end are left out, as is a
// comment.
Words CellsOf(std::string_view line);
// The words of a line or a cell, where quotes hold none together.
Words UnquotedWords(const std::string& line);
// The text between the separators, with single blanks, as if the line had no quotes.
Words SplitAt(std::string_view line, std::string_view separators);

// The names that one such as "rack[1-2]n[01-04,09]" stands for, as in Slurm and pdsh. Nothing if a
// range makes no sense, or if there are more than kMaxNodes, or longer ones than DNS allows.
std::optional<Words> ExpandRanges(const std::string& word);
std::string WhyNotRanges(const std::string& word);

// Without the brackets or the "/24" that an address may come with. Any other word stays as it is.
std::string BareAddress(const std::string& word);
// Whether the text has an address or a range of addresses among its words.
bool HasAddress(const std::string& text);
bool HasDigit(const std::string& word);
// Such as "slots=8".
inline bool IsSetting(const std::string& cell) { return cell.find('=') != std::string::npos; }
bool HasSwitchSetting(const Row& row);
// Neither an address, a range nor a setting.
bool IsPlainWord(const std::string& cell);
// Empty if it will do as the name of a node or a switch.
std::string WhyNotAName(const std::string& name);

}  // namespace simverbs::mesh::hosts
