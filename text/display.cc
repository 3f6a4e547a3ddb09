#include "simverbs/text/display.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "simverbs/text/format.h"

namespace simverbs {
namespace {

// The length of the character that `text` starts with; 0 unless it is UTF-8 that XML allows.
size_t CharacterBytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool shortest = length == 2 || code >= (length == 3 ? 0x800 : 0x10000);
  return shortest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) && (code | 1) != 0xffff
             ? length
             : 0;
}

}  // namespace

double Microseconds(Duration time) { return static_cast<double>(time.count()) / 1000; }

std::string TimeText(Duration time) {
  const double us = Microseconds(time);
  if (us < 1000) return Format("%.2f us", us);
  return us < 1e6 ? Format("%.3f ms", us / 1e3) : Format("%.3f s", us / 1e6);
}

std::string RateText(double bits_per_second) { return Format("%.4g Gb/s", bits_per_second / 1e9); }

std::string EscapeBytes(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    if (c >= 0x20 && c < 0x7f) {
      text += c;
    } else {
      text += Format("\\x%02x", static_cast<unsigned char>(c));
    }
  }
  return text;
}

std::string Printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = CharacterBytes(text);
    const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
    const bool is_control =
        byte(0) < 0x20 || byte(0) == 0x7f || (length == 2 && byte(0) == 0xc2 && byte(1) < 0xa0);
    safe += length != 0 && !is_control ? text.substr(0, length) : "\ufffd";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

std::string EscapeMarkup(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = CharacterBytes(text);
    if (std::string_view("<>&\"'").find(text[0]) != std::string_view::npos) {
      safe += Format("&#%d;", text[0]);
    } else {
      safe += length != 0 ? text.substr(0, length) : "\ufffd";
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

std::string HelpLines(std::string flag, std::string_view description, size_t indent) {
  constexpr size_t kLineWidth = 100;
  std::string text;
  std::string line = std::move(flag);
  line.resize(std::max(line.size(), indent - 1), ' ');
  std::istringstream words{std::string(description)};
  for (std::string word; words >> word;) {
    if (line.size() + 1 + word.size() > kLineWidth) {
      text += line + "\n";
      line.assign(indent - 1, ' ');
    }
    line += " " + word;
  }
  return text + line + "\n";
}

std::string Paint(std::FILE* stream, bool good, std::string_view text) {
  const char* no_color = std::getenv("NO_COLOR");
  const char* term = std::getenv("TERM");
  const bool plain = isatty(fileno(stream)) == 0 || (no_color != nullptr && *no_color != '\0') ||
                     (term != nullptr && std::string_view(term) == "dumb");
  return plain ? std::string(text)
               : (good ? "\033[32m" : "\033[31m") + std::string(text) + "\033[0m";
}

}  // namespace simverbs
