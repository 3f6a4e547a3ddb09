// Which host a process's environment puts it on. It needs neither libc nor a heap.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "simverbs/channel/file_calls.h"

namespace simverbs::channel {

inline constexpr char kHostVariable[] = "SIMVERBS_HOST";

// `word` is in lower case, and `text` in any.
constexpr bool StartsWithWord(std::string_view text, std::string_view word) {
  constexpr char kLowerCaseBit = 0x20;
  for (size_t i = 0; i < word.size(); ++i) {
    if (i == text.size() || (text[i] | kLowerCaseBit) != word[i]) return false;
  }
  return true;
}

constexpr std::optional<uint32_t> ParseHostNumber(std::string_view digits) {
  constexpr size_t kMostDigits = 9;
  if (digits.empty() || digits.size() > kMostDigits) return std::nullopt;
  uint32_t number = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9') return std::nullopt;
    number = number * 10 + static_cast<uint32_t>(digit - '0');
  }
  return number;
}

// `value_of` gives a variable's value, which is empty if it is not set. The result is a host's
// number or kEveryHost; or nothing if kHostVariable makes no sense.
std::optional<uint32_t> ChooseHost(auto value_of) {
  std::string_view name = value_of(kHostVariable);
  if (name.empty()) return kEveryHost;
  if (StartsWithWord(name, "host")) {
    name.remove_prefix(std::string_view("host").size());
    return ParseHostNumber(name);
  }
  if (!StartsWithWord(name, "rank") || name.size() != std::string_view("rank").size())
    return std::nullopt;
  for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const std::optional<uint32_t> rank = ParseHostNumber(value_of(variable))) return rank;
  }
  // This is the launcher itself.
  return kEveryHost;
}

}  // namespace simverbs::channel
