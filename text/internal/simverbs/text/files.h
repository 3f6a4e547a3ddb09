// Small text files as people write them, on any system. Safe on any thread.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace simverbs {

struct TextFile {
  std::string text{};  // One byte longer than the limit, if the file is over it.
  int error = 0;       // An errno.
};

TextFile ReadTextFile(const std::string& path, size_t limit);

// The lines in UTF-8, without their ends, of UTF-8 or UTF-16 text with any BOM and any line ends.
std::vector<std::string> LinesOf(std::string_view text);

// Whether the line holds a control character that no editor would put into text.
bool IsBinary(std::string_view line);

// The length of the blank at the start of `text`: ASCII, no-break, zero-width, or a BOM.
size_t BlankBytes(std::string_view text);
// With one space for each run of those, and none at the ends.
std::string WithSingleBlanks(std::string_view text);

}  // namespace simverbs
