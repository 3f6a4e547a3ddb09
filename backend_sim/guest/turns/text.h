// Text with no heap and no libc, for paths and the lines of /proc.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace simverbs::trap {

// What does not fit is left out. It is always terminated.
template <size_t kRoom>
class Text {
 public:
  Text() { Clear(); }
  explicit Text(const auto&... parts) { Assign(parts...); }

  void Clear() { bytes_[size_ = 0] = '\0'; }
  Text& Assign(const auto&... parts) {
    Clear();
    return Append(parts...);
  }
  Text& Append(const auto&... parts) {
    (Add(parts), ...);
    return *this;
  }

  const char* c_str() const { return bytes_.data(); }
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  void Add(std::string_view part) {
    size_ += Put({part.data(), std::min(part.size(), kRoom - size_ - 1)});
    bytes_[size_] = '\0';
  }
  void Add(int64_t number) {
    if (number >= 10) Add(number / 10);
    const char digit = static_cast<char>('0' + number % 10);
    Add({&digit, 1});
  }
  size_t Put(std::string_view part) {
    std::ranges::copy(part, &bytes_[size_]);
    return part.size();
  }

  std::array<char, kRoom> bytes_;
  size_t size_;
};

// Each of these takes something off the start of `text`.
inline bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (text.size() < prefix.size() || std::string_view(text.data(), prefix.size()) != prefix)
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

// It takes the separator too, and does not return it.
inline std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view word(text.data(), std::min(text.find(separator), text.size()));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

// It skips blanks first, and gives 0 where there is no digit.
inline uint64_t TakeNumber(std::string_view& text, uint64_t base = 10) {
  while (TakePrefix(text, " ") || TakePrefix(text, "\t")) continue;
  uint64_t number = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    const size_t digit = std::string_view("0123456789abcdef", base).find(text[0]);
    if (digit == std::string_view::npos) break;
    number = number * base + digit;
  }
  return number;
}

inline bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

inline bool StartsWith(std::string_view text, std::string_view prefix) {
  return TakePrefix(text, prefix);
}

inline std::string_view BaseName(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

}  // namespace simverbs::trap
