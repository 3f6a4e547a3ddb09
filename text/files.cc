#include "simverbs/text/files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace simverbs {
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

}  // namespace

size_t BlankBytes(std::string_view text) {
  for (const std::string_view blank :
       {" ", "\t", "\f", "\v", "\x1a", "\u00a0", "\u202f", "\u200b", "\ufeff"}) {
    if (text.starts_with(blank)) return blank.size();
  }
  return 0;
}

std::string WithSingleBlanks(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t blank = BlankBytes(text);
    if (blank == 0) plain += text.front();
    if (blank != 0 && !plain.empty() && plain.back() != ' ') plain += ' ';
    text.remove_prefix(std::max<size_t>(blank, 1));
  }
  if (plain.ends_with(' ')) plain.pop_back();
  return plain;
}

bool IsBinary(std::string_view line) {
  return std::ranges::any_of(line, [](char byte) {
    // A report that was pasted from a terminal may have its colours.
    constexpr char kEscape = 0x1b;
    return byte >= 0 && byte < ' ' && byte != kEscape && BlankBytes({&byte, 1}) == 0;
  });
}

TextFile ReadTextFile(const std::string& path, size_t limit) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) return {.error = errno};
  TextFile result{std::string(limit + 1, '\0')};
  result.text.resize(std::fread(result.text.data(), 1, result.text.size(), file));
  if (std::ferror(file) != 0) result.error = errno;
  std::fclose(file);
  return result;
}

std::vector<std::string> LinesOf(std::string_view text) {
  std::string converted;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    converted = FromUtf16(text, text[0] == '\xfe');
    text = converted;
  }
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
  }
  return lines;
}

}  // namespace simverbs
