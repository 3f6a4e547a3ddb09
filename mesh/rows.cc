#include "rows.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "cells.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxCells = 256;
constexpr std::string_view kWordsForNames[] = {"name", "host",  "hosts",    "hostname", "hostnames",
                                               "node", "nodes", "nodename", "machine",  "server"};
constexpr std::string_view kWordsForRails[] = {"",        "rail", "ip",   "ipv",      "addr",
                                               "address", "nic",  "port", "ib",       "eth",
                                               "roce",    "rdma", "mlx",  "interface"};
constexpr std::string_view kWordsForSwitches[] = {"switch", "leaf", "tor"};

bool IsAmong(std::span<const std::string_view> words, std::string word) {
  word = Lower(word);
  word.erase(word.find_last_not_of("0123456789_- ") + 1);
  return std::ranges::count(words, word) != 0;
}

bool HasDigit(const std::string& word) { return word.find_first_of(kDigits) != std::string::npos; }
bool HasAddress(const Row& row) { return std::ranges::any_of(row.cells, IsAddress); }

bool IsHeading(const std::string& cell) {
  return IsAmong(kWordsForNames, cell) || IsAmong(kWordsForRails, cell) ||
         IsAmong(kWordsForSwitches, cell);
}

// A spreadsheet puts quotes round a cell with blanks, which may hold a whole line or several
// addresses. Only a name or a setting keeps its blanks.
std::vector<std::string> WithQuotedListsOpened(const std::vector<std::string>& cells) {
  std::vector<std::string> opened;
  for (const std::string& cell : cells) {
    const std::vector<std::string> inner = CellsOf(cell);
    if (inner.size() > 1 && std::ranges::any_of(inner, IsAddress)) {
      opened.insert(opened.end(), inner.begin(), inner.end());
    } else {
      opened.push_back(cell);
    }
  }
  return opened;
}

bool IsHeader(const std::vector<Row>& rows) {
  const Row& first = rows[0];
  const std::span<const Row> rest = std::span(rows).subspan(1);
  if (HasAddress(first) || HasDigit(first.cells[0])) return false;
  if (std::ranges::all_of(first.cells, IsHeading)) return true;
  // A node's rails are mostly named after it.
  if (!std::ranges::all_of(rest, HasAddress) || first.cells.back().starts_with(first.cells[0]))
    return false;
  return IsAmong(kWordsForNames, first.cells[0]) ||
         std::ranges::any_of(first.cells, IsWordForARail) ||
         std::ranges::all_of(rest, [](const Row& row) { return HasDigit(row.cells[0]); });
}

struct Header {
  size_t switches = 0;
  bool has_rail_behind_switch = false;
  bool has_unknown_heading = false;
};

Header HeaderOf(const std::vector<std::string>& headings) {
  Header header;
  header.has_unknown_heading =
      !IsAmong(kWordsForNames, headings[0]) && !IsWordForARail(headings[0]);
  for (size_t i = 1; i < headings.size(); ++i) {
    const bool is_of_a_port = i + 1 < headings.size() && SameWord(headings[i + 1], "port");
    if (IsAmong(kWordsForSwitches, headings[i]) && !is_of_a_port) ++header.switches;
    if (IsWordForARail(headings[i]) && header.switches != 0) header.has_rail_behind_switch = true;
    if (!IsHeading(headings[i])) header.has_unknown_heading = true;
  }
  return header;
}

// A heading may have blanks, so a cell's place does not tell its heading. Of the words that are no
// address, the last are the switches, and the others must be the host names of rails.
absl::Status MarkSwitches(Row& row, const Header& header, const std::string& file) {
  std::vector<std::string*> words;
  for (std::string& cell : std::span(row.cells).subspan(1)) {
    if (IsPlainWord(cell)) words.push_back(&cell);
  }
  const size_t others = words.size() - std::min(header.switches, words.size());
  const bool is_unclear =
      header.has_rail_behind_switch || (header.has_unknown_heading && HasAddress(row));
  if (others != 0 && is_unclear)
    return Mistake(file, row.number,
                   "the header has a column that is not understood; keep only those of the name, "
                   "the rails and then the switches");
  for (std::string* word : std::span(words).subspan(others)) word->insert(0, "switch=");
  return absl::OkStatus();
}

absl::Status DropHeader(std::vector<Row>& rows, const std::string& file) {
  if (rows.size() < 2 || !IsHeader(rows)) return absl::OkStatus();
  const Header header = HeaderOf(rows[0].cells);
  rows.erase(rows.begin());
  for (Row& row : rows) SIMVERBS_RETURN_IF_ERROR(MarkSwitches(row, header, file));
  return absl::OkStatus();
}

absl::Status DropEmptyColumns(std::vector<Row>& rows, const std::string& file) {
  std::array<bool, kMaxCells> is_used{};
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.cells.size(); ++column)
      is_used[column] |= !row.cells[column].empty();
  }
  for (Row& row : rows) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      if (row.cells[column].empty() && is_used[column])
        return Mistake(file, row.number,
                       Format("column %zu is empty, but not on every line; each node needs a name, "
                              "and an address on each rail",
                              column + 1));
    }
    std::erase(row.cells, "");
  }
  return absl::OkStatus();
}

// Every /etc/hosts has lines such as these.
bool IsStockLineOfEtcHosts(const std::vector<std::string>& cells) {
  const std::optional<SocketAddress> address = SocketAddress::Parse(cells[0]);
  if (!address || cells.size() < 2 || IsAddress(cells[1])) return false;
  return address->is_loopback() || cells[1].starts_with("ip6-") || cells[1] == "broadcasthost";
}

bool HasNameBehindAddresses(const Row& row) {
  const std::vector<std::string>& cells = row.cells;
  if (cells.size() < 3 || !IsAddress(cells[0]) || !IsAddress(cells[1]) || cells[0] == cells[1])
    return false;
  const auto other = std::ranges::find_if_not(cells, IsAddress);
  return other != cells.end() && IsPlainWord(*other);
}

}  // namespace

bool IsWordForARail(const std::string& word) {
  return !word.empty() && !ParseInteger(word) && IsAmong(kWordsForRails, word);
}

absl::StatusOr<std::vector<Row>> RowsOf(std::string_view text, const std::string& file) {
  std::vector<Row> rows;
  size_t number = 0;
  for (const std::string& line : LinesOf(text)) {
    ++number;
    // Excel's word on its separator.
    if (number == 1 && line.starts_with("sep=")) continue;
    std::vector<std::string> cells = WithQuotedListsOpened(CellsOf(line));
    if (cells.size() > kMaxCells) return Mistake(file, number, "over the limit of 32 rails");
    if (!cells.empty() && !IsStockLineOfEtcHosts(cells)) rows.push_back({number, std::move(cells)});
  }
  for (const Row& row : rows) {
    if (HasNameBehindAddresses(row))
      return Mistake(
          file, row.number,
          "the line starts with addresses and has a name behind them; put the node's name first");
  }
  SIMVERBS_RETURN_IF_ERROR(DropHeader(rows, file));
  SIMVERBS_RETURN_IF_ERROR(DropEmptyColumns(rows, file));
  return rows;
}

}  // namespace simverbs::mesh
