// The processes of a run that died by a fault, as their own notes or their sanitizers tell it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/wire/calls.h"

namespace simverbs::tools::runner {

struct Crash {
  std::string what{};                // "server on host0 was killed by SIGSEGV, in on_reply".
  std::vector<std::string> stack{};  // The innermost frame first.
  // A SIGPIPE, say, which may be a bug or the work of a `head` further down the pipe.
  bool may_be_meant = false;
  std::string host{};  // Empty if it is not known.
  SIMVERBS_FIELDS(what, stack, may_be_meant, host)
};

// That a signal ended a process, as one witness saw it.
struct Death {
  wire::DeathWitness witness = wire::DeathWitness::kItsParent;
  int signal = 0;
  pid_t pid = 0;
  std::string program{};  // The witness's, as is the host.
  std::string host{};
  bool touched_gpu = false;
  std::vector<wire::NameSite::Frame> frames{};
};

// The first 1,000 in the file that wire::kCrashesVariable named.
std::vector<Death> ReadDeaths(const std::string& path);

// Programs end their helpers with signals all the time, so not every death is a crash. It is one if
// the signal is a fault's, if a shell passed it on in one of `exit_statuses`, or if the process had
// a device open and the signal is not one that asks it to end.
std::vector<Crash> FindCrashes(std::span<const Death> deaths,
                               std::span<const wire::DeviceUser> device_users,
                               std::span<const int> exit_statuses);

// The first report in a program's output, other than one of leaks.
std::optional<Crash> FindSanitizerReport(std::string_view output);

}  // namespace simverbs::tools::runner
