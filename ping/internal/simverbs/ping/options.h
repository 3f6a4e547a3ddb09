// What a user can ask for, and the one table behind flags, option strings and scripts' options.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simverbs/output/files.h"
#include "simverbs/output/nic_choice.h"
#include "simverbs/protocol/config.h"
#include "simverbs/sim/host_config.h"

namespace simverbs::ping {

// The exit statuses.
inline constexpr int kPassed = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kNoConnection = 3;

struct DeviceChoice {
  std::string name{};
  uint8_t port = 0;  // 0 is any.
};

struct Options {
  // For one end.
  protocol::Config config{};
  bool client = false;
  bool server = false;
  bool verbose = false;
  bool has_address = false;
  bool has_count = false;
  bool has_size = false;
  bool has_tx_depth = false;
  bool has_wait = false;
  std::optional<DeviceChoice> device{};

  // For the simulator.
  uint64_t seed = 1;
  sim::HostConfig host{};
  NicChoice nics{};
  std::vector<std::string> switch_settings{};

  // For the whole run.
  bool simulated = false;
  bool json = false;
  bool debug = false;
  bool stats = false;
  bool list_devices = false;
  bool help = false;
  bool version = false;
  Duration interval{};
  std::optional<Duration> max_latency{};
  std::optional<uint64_t> min_bits_per_second{};
  std::optional<uint64_t> max_retransmits{};
  std::string mesh{};   // The hosts file.
  std::string rails{};  // The headings of its columns that are rails.
  bool cross_rail = false;
  std::string topology{};
  std::optional<Duration> every{};
  std::optional<uint64_t> rounds{};
  bool incast = false;
  bool permutation = false;
  bool strict = false;
  std::optional<double> outlier_latency{};    // A factor.
  std::optional<double> outlier_bandwidth{};  // A share.
  std::vector<std::string> merge{};
  std::vector<uint32_t> sizes{};
  std::vector<std::string> faults{};
  std::vector<std::string> scripts{};
  std::optional<uint64_t> explore{};  // 0 is "all".
  uint32_t jobs = 0;                  // 0 is one for each core.
  std::vector<std::string> only{};
  std::vector<std::string> skip{};
  OutputPaths files{};
};

// Where an option may stand besides the command line.
enum class Scope {
  kEnd,           // In option strings and scripts.
  kWorld,         // In scripts; needs the simulator.
  kRun,           // Nowhere else.
  kSimulatedRun,  // Nowhere else; needs the simulator.
};

struct Value {
  std::string_view text;
  bool c_octal = false;  // In an option string a leading 0 means octal, as in /proc/krping.
};

struct OptionSpec {
  std::string_view name;      // With hyphens, which an underscore may stand for.
  char letter;                // Or 0.
  std::string_view argument;  // What --help calls its value; empty if it takes none.
  Scope scope;
  std::string_view help;
  // Returns what is wrong with the value; empty if nothing is.
  std::string (*set)(Options& options, Value value);
};

// The options under one heading of --help.
struct OptionGroup {
  std::string_view title;
  std::span<const OptionSpec> options;
};

std::span<const OptionGroup> OptionGroups();
std::vector<const OptionSpec*> AllOptions();
// Null if there is none. Takes either case, underscores, and tx-depth for txdepth.
const OptionSpec* FindOption(std::string_view name);

// One use of an option.
struct Setting {
  const OptionSpec* spec = nullptr;
  std::string value{};
  bool c_octal = false;
  std::string origin{};  // How an error starts: "-p (--port)", "file:2:9: port".
};

}  // namespace simverbs::ping
