// Numbers for people, and foreign bytes made safe to show.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "simverbs/time.h"

namespace simverbs {

double Microseconds(Duration time);
// "8.31 us", "2.147 s".
std::string TimeText(Duration time);
// "96.21 Gb/s".
std::string RateText(double bits_per_second);

// Everything but printable ASCII as \xNN. The ping's own backslashes stay as stock prints them.
std::string EscapeBytes(std::string_view bytes);
// Valid UTF-8 on one line: each control character, and each byte that is no part of one, is U+FFFD.
std::string Printable(std::string_view text);
// For the text and attributes of HTML and XML. What those cannot hold becomes U+FFFD.
std::string EscapeMarkup(std::string_view text);

// The lines of --help for a flag. Its description starts after `indent` letters, or after the flag
// if that is longer, and is broken between words.
std::string HelpLines(std::string flag, std::string_view description, size_t indent);

// In green or red, if `stream` is a terminal and NO_COLOR is not set.
std::string Paint(std::FILE* stream, bool good, std::string_view text);

}  // namespace simverbs
