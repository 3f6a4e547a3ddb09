// What simverbs-run's command line asks for.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backend_sim/preload/settings.h"
#include "simverbs/sim/fault.h"

namespace simverbs::tools::runner {

inline constexpr int kBadUsage = 2;

struct Request {
  preload::Settings settings;
  std::vector<sim::Rule> rules;
  bool strict = false;
  std::vector<std::string> command;
};

// The request; or, once it has printed help or an error, the exit status.
std::variant<Request, int> ParseRequest(std::span<char* const> argv);

// Prints the message, and returns `status`.
int Complain(const std::string& message, int status);

}  // namespace simverbs::tools::runner
