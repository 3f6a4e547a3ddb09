#include "tools/simverbs-run/request.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "backend_sim/faults/script.h"
#include "backend_sim/faults/words.h"
#include "backend_sim/observe/pcap.h"
#include "simverbs/errno_names.h"
#include "tools/output/files.h"

namespace simverbs::tools::runner {
namespace {

// As many as have an address in 192.0.2.0/24.
constexpr uint32_t kMaxDevices = 254;

// Each of these returns what is wrong; empty if nothing is.

std::string ReadRules(std::span<const std::string> scripts, std::span<const std::string> faults,
                      Request& request) {
  std::vector<std::string> hosts;
  for (uint32_t i = 0; i < request.settings.devices; ++i)
    hosts.push_back("host" + std::to_string(i));
  const sim::Dialect dialect{.hosts = {hosts.begin(), hosts.end()}};
  const auto add = [&](const sim::Script& script, const std::string& name) {
    request.rules.insert(request.rules.end(), script.rules.begin(), script.rules.end());
    return script.error ? ToString(*script.error, name) : "";
  };
  for (const std::string& path : scripts) {
    if (std::string wrong = add(sim::ReadScript(path, dialect), path); !wrong.empty()) return wrong;
  }
  for (const std::string& fault : faults) {
    const sim::Script script = sim::ParseScript(fault, dialect);
    if (std::string wrong = add(script, "--fault " + sim::Quote(fault)); !wrong.empty())
      return wrong;
    if (script.rules.empty()) return "--fault: expected a rule, such as 'on host0 send 3: flush'";
  }
  for (const sim::Rule& rule : request.rules) request.settings.rules += ToString(rule) + "\n";
  return request.rules.size() > sim::kMaxRules ||
                 request.settings.rules.size() > sim::kMaxScriptBytes
             ? "the rules together are over the limit of 10,000 or 1 MiB"
             : "";
}

// All are checked before any is emptied.
std::string OpenOutputs(std::vector<std::string> inputs, Request& request) {
  preload::Settings& settings = request.settings;
  for (const std::string* path : {&settings.trace, &settings.pcap}) {
    if (std::string why = WhyNotAFileName(*path); !path->empty() && !why.empty()) return why;
  }
  inputs.insert(inputs.end(), request.command.begin(), request.command.end());
  Files files;
  const absl::Status status = files.Open({.trace = settings.trace, .pcap = settings.pcap}, inputs);
  if (!status.ok()) return std::string(status.message());
  // A program that never uses the simulator still leaves files that open.
  if (files.pcap() != nullptr) const sim::PcapWriter header(*files.pcap());
  std::error_code ignored;
  for (std::string* path : {&settings.trace, &settings.pcap}) {
    if (!path->empty() && *path != "-") *path = std::filesystem::absolute(*path, ignored);
  }
  return "";
}

// CLI11 alone would take "-1" for a large number.
CLI::Validator WholeNumber(uint64_t least, uint64_t most) {
  return {[=](std::string& text) -> std::string {
            const std::optional<uint64_t> number = sim::ParseInteger(text);
            if (!number || *number < least || *number > most)
              return "expected a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most) + ", not " + sim::Quote(text);
            text = std::to_string(*number);
            return "";
          },
          ""};
}

}  // namespace

int Complain(const std::string& message, int status) {
  std::fprintf(stderr, "simverbs-run: %s\n", message.c_str());
  return status;
}

std::variant<Request, int> ParseRequest(std::span<char* const> argv) {
  Request request;
  preload::Settings& settings = request.settings;
  std::vector<std::string> faults;
  std::vector<std::string> scripts;
  std::string link;
  CLI::App app("Runs a libibverbs program on simulated devices.", "simverbs-run");
  app.add_option("--devices", settings.devices, "sim0, sim1, ..., on host0, host1, ... (1)")
      ->transform(WholeNumber(1, kMaxDevices));
  app.add_option("--link", link, "the kind of port (roce)")
      ->transform(CLI::IsMember({"roce", "ib"}, CLI::ignore_case));
  app.add_option("--mtu", settings.mtu_bytes, "the ports' MTU (4096)")
      ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}));
  app.add_option("--seed", settings.seed, "for the rules that use chance (1)")
      ->transform(WholeNumber(0, UINT64_MAX));
  app.add_option("--fault", faults, "such as 'on host0 send 3: flush'; repeatable")
      ->type_name("RULE")
      ->allow_extra_args(false);
  app.add_option("--script", scripts, "a file of rules; repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app.add_option("--trace", settings.trace, "write a line for each event; - is stdout")
      ->type_name("FILE");
  app.add_option("--pcap", settings.pcap, "write the packets as RoCE v2 frames")->type_name("FILE");
  app.add_flag("--strict", request.strict, "fail on a misuse report or a leak");
  app.set_version_flag("--version", "simverbs-run " SIMVERBS_VERSION);
  app.footer(
      "After the options: [--] PROGRAM [ARGUMENT...]\nHost N has the addresses 192.0.2.(N+1) and "
      "2001:db8::(N+1).");
  app.prefix_command();
  const auto dashes =
      std::ranges::find_if(argv, [](std::string_view word) { return word == "--"; });
  try {
    app.parse(static_cast<int>(dashes - argv.begin()), argv.data());
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    return Complain(error.what(), kBadUsage);
  }
  request.command = app.remaining();
  if (!request.command.empty() && request.command[0].starts_with('-'))
    return Complain("unknown flag " + sim::Quote(request.command[0]), kBadUsage);
  if (dashes != argv.end())
    request.command.insert(request.command.end(), dashes + (request.command.empty() ? 1 : 0),
                           argv.end());
  if (request.command.empty()) return Complain("expected a program to run; see --help", kBadUsage);
  settings.infiniband = link == "ib";

  std::string wrong = ReadRules(scripts, faults, request);
  if (wrong.empty()) wrong = OpenOutputs(scripts, request);
  if (!wrong.empty()) return Complain(wrong, kBadUsage);
  return request;
}

}  // namespace simverbs::tools::runner
