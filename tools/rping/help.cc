#include "help.h"

#include "absl/strings/str_format.h"
#include "simverbs/ping/options.h"
#include "simverbs/text/display.h"

namespace simverbs::tools::rping {
namespace {

constexpr size_t kHelpColumn = 34;

constexpr char kUsage[] =
    R"(Tests RDMA between two hosts or across a cluster, on real devices or on a simulator.
Usage: rping -s [FLAG...]               Serve
       rping -c -a ADDRESS [FLAG...]    Ping a server
       rping --backend=sim [FLAG...]    Run both ends on the simulator
       rping --mesh HOSTS [FLAG...]     Run on each node of a cluster, and pipe into rping --merge -
       rping OPTION,OPTION=VALUE ...    Run an end for each option string, as /proc/krping does
)";

constexpr char kEpilogue[] = R"(
The flags of the first four groups can also stand in an option string, as in client,addr=192.0.2.1.

The exit status is 0 if the run passed, 1 if it failed after connecting, 2 for bad usage or a bad
script, and 3 if there was no device or no connection.
)";

std::string LinesFor(const ping::OptionSpec& spec) {
  const std::string letter = spec.letter != 0 ? absl::StrFormat("-%c,", spec.letter) : "";
  return HelpLines(
      absl::StrFormat("  %3s --%s %s ", letter, std::string(spec.name), std::string(spec.argument)),
      spec.help, kHelpColumn);
}

}  // namespace

std::string HelpText() {
  std::string text = kUsage;
  for (const ping::OptionGroup& group : ping::OptionGroups()) {
    text += "\n" + std::string(group.title) + ":\n";
    for (const ping::OptionSpec& spec : group.options) text += LinesFor(spec);
  }
  return text + kEpilogue;
}

}  // namespace simverbs::tools::rping
