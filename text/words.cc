#include "simverbs/text/words.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "simverbs/text/format.h"

namespace simverbs {
namespace {

constexpr size_t kLongestQuoted = 48;

std::optional<uint64_t> ParseDigits(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Insertions, deletions, changes and swaps of neighbours each count 1.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::optional<uint64_t> ParseInteger(std::string_view text, bool c_octal) {
  if (text.starts_with("0x") || text.starts_with("0X")) return ParseDigits(text.substr(2), 16);
  return ParseDigits(text, c_octal && text.starts_with('0') ? 8 : 10);
}

std::optional<uint64_t> ParseScaled(std::string_view text, uint64_t scale) {
  const size_t point = std::min(text.find('.'), text.size());
  const std::optional<uint64_t> whole =
      point == 0 && text.size() > 1 ? 0 : ParseDigits(text.substr(0, point), 10);
  uint64_t value = 0;
  if (!whole || __builtin_mul_overflow(*whole, scale, &value)) return std::nullopt;
  for (const char digit : text.substr(std::min(point + 1, text.size()))) {
    if (digit < '0' || digit > '9' || (scale % 10 != 0 && digit != '0')) return std::nullopt;
    scale = scale % 10 == 0 ? scale / 10 : 1;
    if (__builtin_add_overflow(value, static_cast<uint64_t>(digit - '0') * scale, &value))
      return std::nullopt;
  }
  return value;
}

std::optional<uint64_t> ParseBytes(std::string_view text, bool c_octal) {
  if (const auto plain = ParseInteger(text, c_octal)) return plain;
  const std::string lower = Lower(text);
  const size_t unit_at = std::min(lower.find_first_of("kmgb"), lower.size());
  const std::string_view unit = std::string_view(lower).substr(unit_at);
  const std::optional<uint64_t> number =
      ParseInteger(WithoutTrailingSpace(text.substr(0, unit_at)), c_octal);
  if (!number || unit.empty()) return std::nullopt;
  if (unit == "b") return number;
  if (unit[0] == 'b' || (unit.size() > 1 && unit.substr(1) != "b" && unit.substr(1) != "ib"))
    return std::nullopt;
  const int shift = unit[0] == 'k' ? 10 : unit[0] == 'm' ? 20 : 30;
  if (*number > UINT64_MAX >> shift) return std::nullopt;
  return *number << shift;
}

std::optional<Duration> ParseDuration(std::string_view text) {
  // The micro sign, the Greek mu, and the capital that both turn into.
  constexpr std::pair<std::string_view, uint64_t> kUnits[] = {{"ns", 1},
                                                              {"us", 1000},
                                                              {"\u00b5s", 1000},
                                                              {"\u03bcs", 1000},
                                                              {"\u039cs", 1000},
                                                              {"ms", 1'000'000},
                                                              {"s", 1'000'000'000},
                                                              {"m", 60'000'000'000},
                                                              {"min", 60'000'000'000},
                                                              {"h", 3'600'000'000'000}};
  const size_t unit_at = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::string unit = Lower(text.substr(unit_at));
  for (const auto& [name, scale] : kUnits) {
    if (name != unit) continue;
    const std::optional<uint64_t> count =
        ParseScaled(WithoutTrailingSpace(text.substr(0, unit_at)), scale);
    if (count && *count <= static_cast<uint64_t>(kMaxDuration.count())) return Duration(*count);
  }
  return std::nullopt;
}

bool SameWord(std::string_view a, std::string_view b) {
  const auto plain = [](std::string_view text) {
    std::string lower = Lower(text);
    std::replace(lower.begin(), lower.end(), '_', '-');
    return lower;
  };
  return a.size() == b.size() && plain(a) == plain(b);
}

bool IsTypoOf(std::string_view word, std::string_view meant) {
  constexpr size_t kShortest = 5;
  if (meant.size() < kShortest || meant.size() > kLongestQuoted || word.size() > kLongestQuoted)
    return false;
  const std::string a = Lower(word);
  const std::string b = Lower(meant);
  if (a.starts_with(b.substr(0, b.size() - 1)) || WithoutNumbers(a) == WithoutNumbers(b))
    return false;
  return a.front() == b.front() && EditDistance(a, b) == 1;
}

std::optional<uint64_t> ParseRate(std::string_view text) {
  constexpr uint64_t kScales[] = {1'000, 1'000'000, 1'000'000'000, 1'000'000'000'000};
  const size_t unit_at = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string_view unit = text.substr(std::min(text.find_first_not_of(' ', unit_at), text.size()));
  if (unit.empty()) unit = "G";
  const size_t prefix = std::string_view("kmgt").find(Lower(unit.substr(0, 1)));
  unit.remove_prefix(1);
  // A capital B would be bytes.
  const bool is_in_bits = unit.empty() || unit == "b" || unit == "b/s" || unit == "bps" ||
                          unit == "bit" || unit == "bit/s";
  if (prefix == std::string_view::npos || !is_in_bits) return std::nullopt;
  const std::optional<uint64_t> rate = ParseScaled(text.substr(0, unit_at), kScales[prefix]);
  return rate.value_or(0) >= 1000 ? rate : std::nullopt;
}

std::string FormatRate(uint64_t bits_per_second) {
  const uint64_t kilobits = bits_per_second / 1000;
  if (const uint64_t rest = bits_per_second % 1000; rest != 0)
    return std::to_string(kilobits) + "." + std::to_string(1000 + rest).substr(1) + "kb/s";
  if (kilobits % 1000 != 0) return std::to_string(kilobits) + "kb/s";
  if (kilobits % 1'000'000 != 0) return std::to_string(kilobits / 1000) + "Mb/s";
  return std::to_string(kilobits / 1'000'000) + "Gb/s";
}

std::string ForShell(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string WithoutNumbers(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool hexadecimal = text.starts_with("0x");
    const size_t digits = text.find_first_not_of(hexadecimal ? "0123456789abcdefx" : "0123456789");
    plain += digits != 0 ? 'N' : text[0];
    text.remove_prefix(std::clamp<size_t>(digits, 1, text.size()));
  }
  return plain;
}

std::string Quote(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text.substr(0, kLongestQuoted)) {
    const auto byte = static_cast<unsigned char>(c);
    quoted += byte < 0x20 || byte == 0x7f ? Format("\\x%02x", byte) : std::string(1, c);
  }
  return quoted + (text.size() > kLongestQuoted ? "...'" : "'");
}

std::string UnknownWord(std::string_view what, std::string_view word,
                        std::span<const std::string_view> valid) {
  const std::string lower = Lower(word.substr(0, kLongestQuoted));
  const auto nearest =
      std::min_element(valid.begin(), valid.end(), [&](std::string_view a, std::string_view b) {
        return EditDistance(lower, Lower(a)) < EditDistance(lower, Lower(b));
      });
  return "unknown " + std::string(what) + " " + Quote(word) +
         (nearest != valid.end() ? "; did you mean " + Quote(*nearest) + "?" : "");
}

}  // namespace simverbs
