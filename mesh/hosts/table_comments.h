// Where the comment starts on a line of a table. A spreadsheet does not quote the # of "Serial #",
// "NIC #1" or "#N/A", so there it is text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cells.h"

namespace simverbs::mesh::hosts {

// The commonest of comma, semicolon and tab. Nothing if the line has none.
std::optional<char> SeparatorOf(std::string_view line);
// How many cells the line has, if no # starts a comment.
size_t CountCells(std::string_view line, char separator);

enum class LineKind : uint8_t { kHeader, kRow };

// `columns` is how many the table has, if that is known.
std::string_view WithoutTableComment(std::string_view line, LineKind kind, char separator,
                                     std::optional<size_t> columns);
// The same for the line with that index, which may be a header, with a blank for each # that is
// left.
std::string HeaderText(const Source& source, size_t index);

}  // namespace simverbs::mesh::hosts
