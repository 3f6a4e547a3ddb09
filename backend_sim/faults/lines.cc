#include "lines.h"

namespace simverbs::sim {
namespace {

// Windows' tools write UTF-16. No word lies beyond the basic plane, so surrogates need no pairing.
std::string FromUtf16(std::string_view bytes, bool big_endian) {
  std::string text;
  const auto put = [&](unsigned byte) { text += static_cast<char>(byte); };
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto byte = [&](size_t at) { return unsigned{static_cast<unsigned char>(bytes[at])}; };
    const unsigned unit = big_endian ? byte(i) << 8 | byte(i + 1) : byte(i + 1) << 8 | byte(i);
    if (unit < 0x80) {
      put(unit);
      continue;
    }
    if (unit < 0x800) {
      put(0xc0 | unit >> 6);
    } else {
      put(0xe0 | unit >> 12);
      put(0x80 | (unit >> 6 & 0x3f));
    }
    put(0x80 | (unit & 0x3f));
  }
  return text;
}

// The length of the blank at the start of `text`: ASCII, no-break, zero-width, or a BOM.
size_t BlankBytes(std::string_view text) {
  for (const std::string_view blank :
       {" ", "\t", "\f", "\v", "\x1a", "\u00a0", "\u202f", "\u200b", "\ufeff"}) {
    if (text.starts_with(blank)) return blank.size();
  }
  return 0;
}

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
  std::string converted;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    converted = FromUtf16(text, text[0] == '\xfe');
    text = converted;
  }
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  std::vector<ScriptLine> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (ScriptLine line = SplitWords(text.substr(0, end), number); !line.words.empty())
      lines.push_back(std::move(line));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
  }
  return lines;
}

}  // namespace simverbs::sim
