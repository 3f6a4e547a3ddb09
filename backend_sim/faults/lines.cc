#include "lines.h"
#include "simverbs/text/files.h"

namespace simverbs::sim {
namespace {

ScriptLine SplitWords(std::string_view text, size_t number) {
  ScriptLine line{.number = number};
  size_t column = 1;
  bool in_word = false;
  while (!text.empty() && text.front() != '#') {
    if (const size_t blank = BlankBytes(text)) {
      text.remove_prefix(blank);
      in_word = false;
      ++column;
      continue;
    }
    const char c = text.front();
    text.remove_prefix(1);
    if (!in_word || c == ':') line.words.push_back({.column = column});
    // A lone 0xb5 is the micro sign of Latin-1 and Windows-1252.
    std::string& word = line.words.back().text;
    const bool latin_micro = c == '\xb5' && (word.empty() || (word.back() & 0x80) == 0);
    word += latin_micro ? 'u' : c;
    in_word = c != ':';
    if (latin_micro || (c & 0xc0) != 0x80) ++column;
    line.end_column = column;
  }
  return line;
}

}  // namespace

std::vector<ScriptLine> SplitLines(std::string_view text) {
  std::vector<ScriptLine> lines;
  size_t number = 0;
  for (const std::string& each : LinesOf(text)) {
    if (ScriptLine line = SplitWords(each, ++number); !line.words.empty())
      lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace simverbs::sim
