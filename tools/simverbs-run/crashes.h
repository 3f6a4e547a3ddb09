// The processes of a run that died by a fault, as their own notes or their sanitizers tell it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/wire/codec.h"

namespace simverbs::tools::runner {

struct Crash {
  std::string what{};                // "server on host0 was killed by SIGSEGV, in on_reply".
  std::vector<std::string> stack{};  // The innermost frame first.
  SIMVERBS_FIELDS(what, stack)
};

// The first in the file that wire::kCrashesVariable named.
std::optional<Crash> ReadCrashNote(const std::string& path);
// The first report in a program's output, other than one of leaks.
std::optional<Crash> FindSanitizerReport(std::string_view output);

}  // namespace simverbs::tools::runner
