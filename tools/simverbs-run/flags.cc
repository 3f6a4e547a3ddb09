// The flags of simverbs-run, in the groups and the order of --help.
#include "flags.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "simverbs/channel/calls.h"
#include "simverbs/text/display.h"

namespace simverbs::tools {
namespace {

std::string HelpOf(const CLI::Option& option) {
  constexpr size_t kIndent = 30;
  return HelpLines("  " + option.get_name(false, true) + " " + option.get_type_name(),
                   option.get_description(), kIndent);
}

// CLI11's own layout differs from version to version, and the older ones do not break long lines.
class HelpFormatter final : public CLI::FormatterBase {
 public:
  std::string make_help(const CLI::App* app, std::string /*name*/,
                        CLI::AppFormatMode /*mode*/) const override {
    std::string text =
        app->get_description() +
        "\nUsage: simverbs-run [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
        "       simverbs-run [OPTION...] --cluster FILE [-- PROGRAM [ARGUMENT...]]\n";
    for (const std::string& group : app->get_groups()) {
      if (group.empty()) continue;  // Its flags are hidden.
      text += "\n" + group + ":\n";
      for (const CLI::Option* option : app->get_options()) {
        if (option->get_group() == group) text += HelpOf(*option);
      }
    }
    return text + "\n" + app->get_footer();
  }
};

// The kernel's limit, and the letters that are safe in a path and in the lists that programs take.
std::string WhyNotADeviceName(const std::string& name) {
  constexpr size_t kLongest = 63;
  const auto is_allowed = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || letter == '-' || letter == '.';
  };
  if (!name.empty() && name.size() <= kLongest && absl::ascii_isalpha(name[0]) &&
      std::ranges::all_of(name, is_allowed))
    return "";
  return "expected a letter and then up to 62 letters, digits, '_', '-' or '.', such as mlx5_0, "
         "not " +
         Quote(name);
}

std::string NicNames() {
  return absl::StrJoin(sim::kAllNics, ", ",
                       [](std::string* text, sim::Nic nic) { *text += Name(nic); });
}

void DeclareProcessFlags(CLI::App& app, Request& request, Words& words) {
  app.option_defaults()->group("What to run");
  AddRepeatable(app, "--server", request.servers, "COMMAND",
                "Start this shell command first. The first server is on host0, the next on host1, "
                "and the program on the host after them");
  AddFile(app, "--cluster", words.cluster,
          "Read the hosts, with their names and commands, from this YAML file. A program after -- "
          "takes the place of the file's");
  app.add_option("--ready", request.ready,
                 "Try this shell command until it exits 0, and only then start the program")
      ->type_name("COMMAND");
  AddFile(app, "--fabric", request.shared_fabric,
          "Share one fabric with the other simverbs-run commands that name this path");
}

void DeclareFaultFlags(CLI::App& app, Request& request, Words& words) {
  app.option_defaults()->group("Faults");
  AddRepeatable(app, "--fault", words.faults, "RULE",
                "Inject a fault, such as 'on host0 send 3: flush'. May be repeated");
  AddRepeatable(app, "--script", words.scripts, "FILE",
                "Read fault rules from a file. May be repeated");
  app.add_option("--inject", request.injection,
                 "From a script inside a run, make a fault strike now, such as 'partition host0 "
                 "10s'. It goes with no other flag")
      ->type_name("FAULT");
  app.add_flag("--skip-retry-waits", request.settings.skips_retry_waits,
               "Send a lost packet again within 25 ms, whatever the retry timer says");
}

void DeclareClockFlags(CLI::App& app, Request& request, Words& words) {
  app.option_defaults()->group("Time and repeatability");
  app.add_flag_callback(
      "--deterministic", [&] { words.is_deterministic = true; },
      "Run one thread at a time, in virtual time, so that the run repeats exactly");
  app.add_flag_callback(
         "--no-deterministic", [&] { words.is_deterministic = false; },
         "Run on the wall clock, even with --explore")
      ->excludes("--deterministic");
  app.add_option("--seed", request.settings.seed,
                 "Seed the random rules, and the order of events that hardware leaves open "
                 "(default 1)")
      ->transform(WholeNumber(0, UINT64_MAX))
      ->type_name("N");
  app.add_option("--schedule", words.schedule,
                 "Delay threads and adapters at these points, as the replay line of a race does")
      ->type_name("SCHEDULE");
  app.add_option("--timeout", words.timeout,
                 "End the run after this time with status 124, and say what each process waits for")
      ->type_name("TIME");
  app.add_option("--stall-timeout", words.stall_timeout,
                 "End a deterministic run if virtual time stands still for this much real time")
      ->type_name("TIME");
  app.add_option("--settle", words.settle,
                 "Let the servers' timers run for this long after the program (default 10s in a "
                 "deterministic run, otherwise 0)")
      ->type_name("TIME");
}

void DeclareVerdictFlags(CLI::App& app, Request& request, Words& words) {
  app.option_defaults()->group("What makes a run fail");
  app.add_flag("--strict", request.strict,
               "Fail if a program misuses the verbs or leaks an object");
  app.add_flag("--require-traffic", request.requires_traffic,
               "Fail if no data went through a simulated device");
  app.add_flag(
      "--await-servers", request.awaits_servers,
      "Fail with status 124 if a server is still running 2 s after the program has passed");
  app.add_option("--check", request.check,
                 "Run this shell command after the program has exited 0, and fail if it fails")
      ->type_name("COMMAND");
  app.add_option("--probe", request.probe,
                 "Run this client once the program and the faults are over, and fail if the "
                 "servers no longer serve it")
      ->type_name("COMMAND");
  AddRepeatable(app, "--judge", words.judged, "HOSTS",
                "Under a fault, count only the failures of these hosts, such as host0,host1");
  AddRepeatable(app, "--suppressions", words.suppressions, "FILE",
                "Ignore the reports that match a line of this file. May be repeated");
}

void DeclareFabricFlags(CLI::App& app, server::Settings& settings, Words& words) {
  app.option_defaults()->group("The simulated network");
  app.add_option("--devices", words.devices,
                 "The number of hosts (default: one for each server, and one for the program)")
      ->transform(WholeNumber(1, server::kMaxDevices))
      ->type_name("N");
  app.add_option("--rails", settings.rails, "The number of devices on each host (default 1)")
      ->transform(WholeNumber(1, server::kMaxRails))
      ->type_name("N");
  app.add_option("--device-name", settings.device_name,
                 "The name that every host gives its device, such as mlx5_0. Its network interface "
                 "is then simnet0")
      ->type_name("NAME")
      ->check(CLI::Validator(WhyNotADeviceName, ""));
  app.add_option("--link", words.link, "The link layer of the ports (default roce)")
      ->transform(CLI::IsMember({"roce", "ib"}, CLI::ignore_case).description(""))
      ->type_name("roce|ib");
  AddRepeatable(app, "--nic", words.nics, "[HOST=]NAME",
                "The adapter to imitate, on every host or on one: " + NicNames() +
                    ". With --explore, 'all' tries each");
  app.add_option("--mtu", settings.mtu_bytes,
                 "The MTU of the ports: 256, 512, 1024, 2048 or 4096 (default 4096)")
      ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}).description(""))
      ->type_name("BYTES");
  AddRepeatable(
      app, "--limit", words.limits, "KEY=VALUE",
      "Lower a limit of every device, such as mr-size=2G. May be repeated. The keys are " +
          sim::LimitNames());
  AddRepeatable(app, "--switch", words.switches, "SETTINGS",
                "Connect the hosts through switches that queue, pause and mark packets, such as "
                "leaves=4,spines=2,pfc=on,ecn=on");
}

void DeclareMemoryFlags(CLI::App& app, server::Settings& settings, Words& words) {
  app.option_defaults()->group("Memory and GPUs");
  app.add_flag("--weak-order", settings.weak_order,
               "Reorder the adapter's writes to memory wherever the specification allows it");
  app.add_option(
         "--gpus", settings.gpus.count,
         "Give each host this many modelled GPUs, through our own CUDA libraries (default 0)")
      ->transform(WholeNumber(0, channel::kMaxGpus))
      ->type_name("N");
  app.add_option("--gpu-registration", words.gpu_registration,
                 "How GPU memory can be registered: dma-buf, peermem, both or none (default "
                 "dma-buf)")
      ->transform(
          CLI::IsMember({"dma-buf", "peermem", "both", "none"}, CLI::ignore_case).description(""))
      ->type_name("WAY")
      ->needs("--gpus");
  app.add_option("--gpu-bar", words.gpu_bar,
                 "How much of each GPU's memory can be registered at once (default 16G)")
      ->type_name("BYTES")
      ->needs("--gpus");
}

void DeclareOutputFlags(CLI::App& app, Request& request) {
  app.option_defaults()->group("Reports");
  app.add_flag("--json", request.json,
               "Print the result as one JSON object. The programs' stdout then goes to stderr");
  AddFile(app, "--junit", request.outputs.junit, "Write the verdict as JUnit XML");
  AddFile(app, "--html", request.outputs.html, "Write the report as one web page");
  AddFile(app, "--logs", request.logs_folder,
          "Write each host's output to DIR/HOST.log, with the time on each line. Only the "
          "program's output is then shown as well")
      ->type_name("DIR");
  AddFile(app, "--trace", request.outputs.trace, "Write a line for each event; - means stdout");
  AddFile(app, "--pcap", request.outputs.pcap,
          "Write the packets as RoCE v2 frames, for Wireshark");
}

}  // namespace

void DeclareFlags(CLI::App& app, Request& request, Words& words) {
  app.name("simverbs-run");
  app.description("Runs unmodified RDMA programs on simulated adapters, and injects faults.");
  app.footer(
      "Examples:\n"
      "  simverbs-run --server 'rping -s' -- rping -c -a host0 -C 3\n"
      "  simverbs-run --explore all --server ./server -- ./client host0\n"
      "\n"
      "Without --cluster, the hosts are named host0, host1 and so on. Host N has the addresses\n"
      "192.0.2.(N+1) and 2001:db8::(N+1). Set SIMVERBS_HOST to a host's name, or to rank under\n"
      "MPI, to put a process on one host. A TIME is a number with a unit, such as 500ms, 10s or\n"
      "5m.\n");
  app.formatter(std::make_shared<HelpFormatter>());
  app.get_help_ptr()->group("Options");
  app.set_version_flag("--version", "simverbs-run " SIMVERBS_VERSION)->group("Options");
  DeclareProcessFlags(app, request, words);
  DeclareFaultFlags(app, request, words);
  DeclareClockFlags(app, request, words);
  DeclareVerdictFlags(app, request, words);
  DeclareSearchFlags(app, request, words);
  DeclareOutputFlags(app, request);
  DeclareFabricFlags(app, request.settings, words);
  DeclareMemoryFlags(app, request.settings, words);
  app.prefix_command();
}

}  // namespace simverbs::tools
