#include "simverbs/text/files.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace simverbs {
namespace {

// Windows' tools write UTF-16, whose BOM gives the byte order. A unit that is no character ends the
// text with a NUL, so that the file is refused as binary and not read in part.
std::string FromUtf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return bytes;
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  // An odd byte at the end is only a line end that some tool has appended.
  if (in_left > 1) text.append({'\n', '\0'});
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
    converted = FromUtf16(std::string(text));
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
