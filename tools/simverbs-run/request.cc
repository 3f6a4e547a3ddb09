#include "request.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/errors.h"
#include "simverbs/output/nic_choice.h"
#include "simverbs/sim/script.h"
#include "simverbs/text/words.h"
#include "simverbs/wire/calls.h"

namespace simverbs::tools::runner {
namespace {

absl::Status Misused(const std::string& why) { return absl::InvalidArgumentError(why); }

// The flags that need more work before they are part of a Request.
struct Words {
  uint32_t devices = 0;
  std::string link;
  std::string timeout;
  std::vector<std::string> nics;
  std::vector<std::string> suppressions;
  std::vector<std::string> faults;
  std::vector<std::string> scripts;
};

// CLI11 alone would take "-1" for a large number.
CLI::Validator WholeNumber(uint64_t least, uint64_t most) {
  const auto check = [=](std::string& text) -> std::string {
    const std::optional<uint64_t> number = ParseInteger(text);
    if (!number || *number < least || *number > most)
      return "expected a whole number from " + std::to_string(least) + " to " +
             std::to_string(most) + ", not " + Quote(text);
    text = std::to_string(*number);
    return "";
  };
  return {check, ""};
}

void DeclareFlags(CLI::App& app, Request& request, Words& words) {
  const auto repeatable = [&](const char* flag, std::vector<std::string>& values, const char* type,
                              const char* help) {
    app.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
  };
  const auto file = [&](const char* flag, std::string& path, const char* help) {
    app.add_option(flag, path, help)->type_name("FILE")->check(CLI::Validator(WhyNotAFileName, ""));
  };
  server::Settings& settings = request.settings;
  repeatable("--server", request.servers, "COMMAND",
             "a shell command to start first, on host0, host1, ...; repeatable");
  app.add_option("--devices", words.devices,
                 "sim0, sim1, ..., on host0, host1, ... (one for each server, and one more)")
      ->transform(WholeNumber(1, server::kMaxHosts));
  app.add_option("--link", words.link, "the kind of port (roce)")
      ->transform(CLI::IsMember({"roce", "ib"}, CLI::ignore_case));
  repeatable("--nic", words.nics, "[HOST=]NAME",
             "generic, mlx5, irdma, rxe or iwarp, for all hosts or one; repeatable");
  app.add_option("--mtu", settings.mtu_bytes, "the ports' MTU (4096)")
      ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}));
  app.add_option("--seed", settings.seed,
                 "for chance, and for the orders that hardware leaves open (1)")
      ->transform(WholeNumber(0, UINT64_MAX));
  file("--fabric", request.shared_fabric,
       "share one fabric with the other commands that name this path");
  repeatable("--fault", words.faults, "RULE", "such as 'on host0 send 3: flush'; repeatable");
  repeatable("--script", words.scripts, "FILE", "a file of rules; repeatable");
  app.add_option("--timeout", words.timeout,
                 "end the run then, with status 124, and say who waits for what")
      ->type_name("TIME");
  app.add_flag("--strict", request.strict, "fail on a misuse report or a leak");
  repeatable("--suppressions", words.suppressions, "FILE",
             "reports to leave out, a line each; repeatable");
  app.add_flag("--json", request.json,
               "print one JSON object; the programs' stdout goes to stderr");
  file("--junit", request.outputs.junit, "write the verdict as JUnit XML");
  file("--html", request.outputs.html, "write the run as one page");
  file("--trace", request.outputs.trace, "write a line for each event; - is stdout");
  file("--pcap", request.outputs.pcap, "write the packets as RoCE v2 frames");
  app.set_version_flag("--version", "simverbs-run " SIMVERBS_VERSION);
  app.footer(
      "After the options: [--] PROGRAM [ARGUMENT...]\nHost N is hostN, 192.0.2.(N+1) and "
      "2001:db8::(N+1). "
      "SIMVERBS_HOST=hostN, or rank, puts a process on one host.");
  app.prefix_command();
}

// One for each server and one for the program; two to share; and enough for the host that we are
// on.
uint32_t HostsNeeded(const Request& request) {
  uint64_t hosts = request.servers.size() + 1;
  if (!request.shared_fabric.empty()) hosts = std::max<uint64_t>(hosts, 2);
  const char* own = std::getenv(wire::kHostVariable);
  if (own != nullptr && Lower(own).starts_with("host"))
    hosts = std::max(hosts, ParseInteger(own + 4).value_or(0) + 1);
  return static_cast<uint32_t>(std::min<uint64_t>(hosts, server::kMaxHosts));
}

absl::Status ReadRules(const Words& words, Request& request) {
  // A fabric that another command has made may have more hosts than we would give it.
  const bool count_is_known = request.shared_fabric.empty() || words.devices != 0;
  std::vector<std::string> hosts(count_is_known ? request.settings.hosts : server::kMaxHosts);
  for (size_t i = 0; i < hosts.size(); ++i) hosts[i] = "host" + std::to_string(i);
  const sim::Dialect dialect{.hosts = {hosts.begin(), hosts.end()}};
  std::vector<sim::Rule>& rules = request.settings.rules;
  const auto add = [&](const sim::Script& script, const std::string& name) {
    rules.insert(rules.end(), script.rules.begin(), script.rules.end());
    return script.error ? Misused(ToString(*script.error, name)) : absl::OkStatus();
  };
  for (const std::string& path : words.scripts)
    SIMVERBS_RETURN_IF_ERROR(add(sim::ReadScript(path, dialect), path));
  for (const std::string& fault : words.faults) {
    const sim::Script script = sim::ParseScript(fault, dialect);
    SIMVERBS_RETURN_IF_ERROR(add(script, "--fault " + Quote(fault)));
    if (script.rules.empty())
      return Misused("--fault: expected a rule, such as 'on host0 send 3: flush'");
  }
  return rules.size() > sim::kMaxRules ? Misused("the rules together are over the limit of 10,000")
                                       : absl::OkStatus();
}

absl::Status ChooseNics(const Words& words, Request& request) {
  server::Settings& settings = request.settings;
  std::vector<std::string> hosts(settings.hosts);
  for (size_t i = 0; i < hosts.size(); ++i) hosts[i] = "host" + std::to_string(i);
  NicChoice choice;
  for (const std::string& word : words.nics) {
    if (const std::string wrong = choice.Add(word, hosts); !wrong.empty())
      return Misused("--nic: " + wrong);
    settings.description += " --nic " + Lower(word);
  }
  for (const std::string& host : hosts) settings.nics.push_back(choice.For(host));
  const std::string wrong =
      WhyNotWith(settings.nics, settings.link_layer, !request.outputs.pcap.empty());
  return wrong.empty() ? absl::OkStatus() : Misused(wrong);
}

absl::Status Complete(const Words& words, Request& request) {
  server::Settings& settings = request.settings;
  settings.hosts = words.devices != 0 ? words.devices : HostsNeeded(request);
  if (settings.hosts <= request.servers.size()) {
    return Misused("each --server needs a host, and the program one more; that is over " +
                   std::string(words.devices != 0 ? "--devices " : "the limit of ") +
                   std::to_string(settings.hosts));
  }
  if (std::ranges::count(request.servers, "") != 0) return Misused("--server: expected a command");
  settings.link_layer = words.link == "ib" ? LinkLayer::kInfiniBand : LinkLayer::kEthernet;
  settings.description = "--link " + std::string(words.link == "ib" ? "ib" : "roce") + " --mtu " +
                         std::to_string(settings.mtu_bytes) + " --seed " +
                         std::to_string(settings.seed);
  if (!words.timeout.empty()) {
    request.timeout = ParseDuration(words.timeout);
    if (!request.timeout) request.timeout = ParseDuration(words.timeout + "s");
    if (request.timeout.value_or(Duration::zero()) == Duration::zero())
      return Misused(
          "--timeout: expected a time above 0 and up to a year, such as 500ms or 10s, not " +
          Quote(words.timeout));
  }
  if (request.json && (request.outputs.trace == "-" || request.outputs.pcap == "-"))
    return Misused("--json has stdout to itself, so --trace and --pcap need a file");

  SIMVERBS_RETURN_IF_ERROR(ChooseNics(words, request));
  for (const std::string& path : words.suppressions)
    SIMVERBS_RETURN_IF_ERROR(request.suppressions.Read(path));
  request.inputs = words.scripts;
  request.inputs.insert(request.inputs.end(), words.suppressions.begin(), words.suppressions.end());
  request.inputs.insert(request.inputs.end(), request.command.begin(), request.command.end());
  for (const std::string& server : request.servers) {
    std::istringstream line(server);
    for (std::string word; line >> word;) request.inputs.push_back(word);
  }
  return ReadRules(words, request);
}

}  // namespace

absl::StatusOr<Request> ParseRequest(std::span<char* const> argv) {
  Request request;
  Words words;
  CLI::App app("Runs libibverbs programs on simulated devices, which share one fabric.",
               "simverbs-run");
  DeclareFlags(app, request, words);
  const auto dashes =
      std::ranges::find_if(argv, [](std::string_view word) { return word == "--"; });
  try {
    app.parse(static_cast<int>(dashes - argv.begin()), argv.data());
  } catch (const CLI::Success& done) {
    std::ostringstream help;
    app.exit(done, help);
    request.help = help.str();
    return request;
  } catch (const CLI::ParseError& error) {
    return Misused(error.what());
  }

  request.command = app.remaining();
  if (!request.command.empty() && request.command[0].starts_with('-'))
    return Misused("unknown flag " + Quote(request.command[0]));
  if (dashes != argv.end())
    request.command.insert(request.command.end(), dashes + (request.command.empty() ? 1 : 0),
                           argv.end());
  if (request.command.empty()) return Misused("expected a program to run; see --help");
  request.describes_fabric =
      app.count("--link") + app.count("--mtu") + app.count("--seed") + app.count("--nic") != 0;
  SIMVERBS_RETURN_IF_ERROR(Complete(words, request));
  return request;
}

}  // namespace simverbs::tools::runner
