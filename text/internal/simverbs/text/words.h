// Numbers, sizes and times as people type them, and the nearest valid word to a wrong one. Scripts
// and the command lines share these. Letter case never matters, and nothing overflows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "simverbs/time.h"

namespace simverbs {

// The longest time that a user may give.
inline constexpr Duration kMaxDuration = std::chrono::hours(24 * 365);

std::string Lower(std::string_view text);
// Neither case nor the choice of - or _ matters.
bool SameWord(std::string_view a, std::string_view b);
// Whether `word` looks like a slip of the fingers for `meant`, and not like its sibling, as
// "client2" and "clientb" are of "clienta".
bool IsTypoOf(std::string_view word, std::string_view meant);

// Decimal, or hexadecimal after 0x. With `c_octal` a leading 0 means octal.
std::optional<uint64_t> ParseInteger(std::string_view text, bool c_octal = false);
// "1.5" times `scale`; nothing unless that is a whole number.
std::optional<uint64_t> ParseScaled(std::string_view text, uint64_t scale);
// An integer, with k, M or G for powers of 1024, and then optionally B or iB.
std::optional<uint64_t> ParseBytes(std::string_view text, bool c_octal = false);
// A number and one of ns, us, µs, ms, s, m, min and h; at most a year.
std::optional<Duration> ParseDuration(std::string_view text);
// Bits a second, as in 500Mb/s or 25G, in powers of 1000. A number alone is Gb/s. At least 1kb/s.
std::optional<uint64_t> ParseRate(std::string_view text);
// The shortest text that ParseRate reads as exactly that.
std::string FormatRate(uint64_t bits_per_second);

// With each number, decimal or hexadecimal, as "N". Reports that are alike become equal.
std::string WithoutNumbers(std::string_view text);

// As one word of a shell command.
std::string ForShell(const std::string& word);
// `text` in quotes, cut short, and with control bytes escaped.
std::string Quote(std::string_view text);
// "unknown `what` 'wrod'; did you mean 'word'?"
std::string UnknownWord(std::string_view what, std::string_view word,
                        std::span<const std::string_view> valid);

}  // namespace simverbs
