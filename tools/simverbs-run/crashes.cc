#include "crashes.h"

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/server/symbols.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::runner {
namespace {

constexpr size_t kMostFrames = 12;

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool IsProgramsOwn(const std::string& file) {
  const auto is_library = [name = BaseName(file)](std::string_view start) {
    return name.starts_with(start);
  };
  constexpr std::string_view kLibraries[] = {"libc.so",     "libstdc++",  "libgcc",
                                             "libsimverbs", "libibverbs", "librdmacm"};
  return std::ranges::none_of(kLibraries, is_library);
}

}  // namespace

std::optional<Crash> ReadCrashNote(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  std::vector<std::string> fields;
  std::istringstream stream(line);
  for (std::string field; std::getline(stream, field, '\t');) fields.push_back(field);
  if (fields.size() < 3) return std::nullopt;
  const char* signal = sigabbrev_np(static_cast<int>(ParseInteger(fields[0]).value_or(0) % NSIG));
  if (signal == nullptr) return std::nullopt;

  Crash crash{fields[1] + (fields[2].empty() ? "" : " on " + fields[2]) + " was killed by SIG" +
              signal};
  std::string blamed;
  for (size_t i = 3; i + 1 < fields.size() && crash.stack.size() < kMostFrames; i += 2) {
    const wire::NameSite::Frame frame{fields[i], ParseInteger(fields[i + 1]).value_or(0)};
    const std::string place = BaseName(frame.file) + Format("+0x%" PRIx64, frame.address);
    const std::string function = server::SymbolAt(frame);
    crash.stack.push_back(function.empty() ? place
                                           : Format("%s (%s)", function.c_str(), place.c_str()));
    if (blamed.empty() && IsProgramsOwn(frame.file) && !server::IsFromAHeader(function))
      blamed = function.empty() ? place : function;
  }
  if (!blamed.empty()) crash.what += ", in " + blamed;
  return crash;
}

std::optional<Crash> FindSanitizerReport(std::string_view output) {
  constexpr std::string_view kSummary = "SUMMARY: ";
  std::optional<Crash> crash;
  bool in_first_stack = true;
  std::istringstream lines{std::string(output)};
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](std::string_view words) { return line.find(words) != std::string::npos; };
    const bool opens =
        has("Sanitizer: ") && (has("ERROR: ") || has("WARNING: ")) && !has("LeakSanitizer");
    if (!crash && (opens || has(": runtime error: "))) crash = Crash{line};
    if (!crash) continue;
    if (line.starts_with(kSummary)) return Crash{line.substr(kSummary.size()), crash->stack};
    if (line.starts_with("    #") && in_first_stack && crash->stack.size() < kMostFrames) {
      crash->stack.push_back(line.substr(line.find(' ', 4) + 1));
    } else if (!crash->stack.empty()) {
      in_first_stack = false;
    }
  }
  return crash;
}

}  // namespace simverbs::tools::runner
