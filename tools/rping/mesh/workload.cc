#include "mesh/workload.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "command_line.h"
#include "mesh/commands.h"

namespace simverbs::tools::rping {
namespace {

// It undoes ForShell.
std::vector<std::string> WordsOf(const std::string& command) {
  std::vector<std::string> words(1);
  bool is_quoted = false;
  for (size_t i = 0; i < command.size(); ++i) {
    if (command[i] == '\'') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && command[i] == ' ') {
      words.emplace_back();
    } else {
      if (!is_quoted && command[i] == '\\' && i + 1 < command.size()) ++i;
      words.back() += command[i];
    }
  }
  return words;
}

// Nothing for a command that is missing, was cut to fit its line, or is of another release.
std::optional<ping::Plan> PlanOf(const std::string& command) {
  if (command.empty() || command.ends_with("...")) return std::nullopt;
  const std::vector<std::string> words = WordsOf(command);
  std::vector<const char*> argv;
  argv.reserve(words.size());
  for (const std::string& word : words) argv.push_back(word.c_str());
  const absl::StatusOr<ping::Request> request = ParseCommandLine(argv);
  if (!request.ok()) return std::nullopt;
  absl::StatusOr<ping::Options> options = ping::ApplySettings({}, request->flags);
  if (!options.ok()) return std::nullopt;
  return ping::Plan{.options = *std::move(options)};
}

mesh::Workload AllowingForBoth(const mesh::Workload& one, const mesh::Workload& other) {
  mesh::Workload both = one.unfinished_flow_bytes > other.unfinished_flow_bytes ? one : other;
  both.has_small_writes = one.has_small_writes || other.has_small_writes;
  both.ping_bytes = std::max(one.ping_bytes, other.ping_bytes);
  if (!one.ping_bytes || !other.ping_bytes) both.ping_bytes.reset();
  return both;
}

mesh::Workload WorkloadOfCommand(const std::string& command) {
  if (const std::optional<ping::Plan> plan = PlanOf(command)) return WorkloadOf(*plan);
  mesh::Workload usual = WorkloadOf({});
  usual.ping_bytes.reset();
  return usual;
}

}  // namespace

mesh::Workload WorkloadOf(const ping::Plan& plan) {
  const mesh::Settings settings = MeshSettingsOf(plan);
  // A connection carries its WRITEs in order, so each has one that is half done.
  const uint64_t write_bytes = settings.load.size;
  return {.ping_bytes = std::ranges::min(settings.ping.sizes),
          .has_small_writes = write_bytes < kBandwidthSize,
          .unfinished_flow_bytes = mesh::Settings::kConnectionsOfAFlow * write_bytes,
          .unfinished_incast_bytes = mesh::Settings::kConnectionsToATarget * write_bytes};
}

mesh::Workload WorkloadOfCommands(const std::set<std::string>& commands) {
  std::optional<mesh::Workload> all;
  for (const std::string& command : commands) {
    const mesh::Workload own = WorkloadOfCommand(command);
    all = all ? AllowingForBoth(*all, own) : own;
  }
  return all ? *all : WorkloadOfCommand("");
}

}  // namespace simverbs::tools::rping
