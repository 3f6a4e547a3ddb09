#include "crashes.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "signals.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/words.h"
#include "simverbs/wire/crash_notes.h"

namespace simverbs::tools::runner {
namespace {

constexpr size_t kMostFrames = 12;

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

bool IsFault(int signal) {
  constexpr int kFaults[] = {SIGABRT, SIGBUS,  SIGFPE,  SIGILL, SIGSEGV,
                             SIGSYS,  SIGTRAP, SIGXCPU, SIGXFSZ};
  return std::ranges::count(kFaults, signal) != 0;
}

bool AsksToEnd(int signal) {
  constexpr int kRequests[] = {SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
  return std::ranges::count(kRequests, signal) != 0;
}

std::optional<Death> ParseDeath(const std::string& line) {
  constexpr size_t kFixedFields = 6;
  std::vector<std::string> fields;
  std::istringstream stream(line + '\t');
  for (std::string field; std::getline(stream, field, '\t');) fields.push_back(field);
  if (fields.size() < kFixedFields || fields[0].empty()) return std::nullopt;
  Death death{static_cast<wire::DeathWitness>(fields[0][0]),
              static_cast<int>(ParseInteger(fields[1]).value_or(0) % NSIG),
              static_cast<pid_t>(ParseInteger(fields[2]).value_or(0)),
              fields[3],
              fields[4],
              fields[5] == "1"};
  for (size_t i = kFixedFields; i + 1 < fields.size() && death.frames.size() < kMostFrames; i += 2)
    death.frames.push_back({fields[i], ParseInteger(fields[i + 1]).value_or(0)});
  return death;
}

// A process notes its own death before its parent can.
bool Repeats(const Death& death, std::span<const Death> earlier) {
  return std::ranges::any_of(earlier, [&](const Death& other) {
    return death.pid != 0 ? other.pid == death.pid : other.signal == death.signal;
  });
}

std::string WhoDied(const Death& death, const wire::DeviceUser* user) {
  const auto on = [](const std::string& host) { return host.empty() ? "" : " on " + host; };
  if (user != nullptr) return user->program + on(user->host);
  if (death.witness != wire::DeathWitness::kItsParent) return death.program + on(death.host);
  return (death.program.empty() ? "a process" : "a child of " + death.program) + on(death.host);
}

Crash Describe(const Death& death, const wire::DeviceUser* user) {
  const bool exited = death.witness == wire::DeathWitness::kItsHandler;
  Crash crash{WhoDied(death, user) + (exited ? " exited from its handler of " : " was killed by ") +
              SignalName(death.signal)};
  crash.host = user != nullptr ? user->host : death.host;
  std::string blamed;
  for (const wire::NameSite::Frame& frame : death.frames) {
    const server::SourcePlace place = server::Locate(frame);
    std::string text = place.name();
    if (!place.function.empty()) text += " (" + place.offset + ")";
    crash.stack.push_back(place.line.empty() ? text : text + " at " + place.line);
    if (blamed.empty() && server::IsProgramsOwn(frame) && !place.is_from_a_header())
      blamed = place.name();
  }
  if (!blamed.empty()) crash.what += ", in " + blamed;
  if (death.touched_gpu)
    crash.what += ": the processor touched GPU memory, which only the driver's copies can reach";
  crash.cause = crash.what;
  return crash;
}

std::vector<Death> ReadDeaths(const std::string& path) {
  constexpr size_t kMostDeaths = 1000;
  std::vector<Death> deaths;
  std::ifstream file(path);
  for (std::string line; deaths.size() < kMostDeaths && std::getline(file, line);) {
    if (std::optional<Death> death = ParseDeath(line)) deaths.push_back(*std::move(death));
  }
  return deaths;
}

std::vector<Crash> FindCrashes(std::span<const Death> deaths,
                               std::span<const wire::DeviceUser> device_users,
                               std::span<const int> exit_statuses) {
  constexpr size_t kMostCrashes = 16;
  std::vector<Crash> crashes;
  for (size_t i = 0; i < deaths.size() && crashes.size() < kMostCrashes; ++i) {
    const Death& death = deaths[i];
    if (Repeats(death, deaths.first(i))) continue;
    const auto found = std::ranges::find(device_users, death.pid, &wire::DeviceUser::pid);
    const wire::DeviceUser* user = found != device_users.end() ? &*found : nullptr;
    const bool is_certain =
        IsFault(death.signal) || std::ranges::count(exit_statuses, 128 + death.signal) != 0;
    if (!is_certain && (user == nullptr || AsksToEnd(death.signal))) continue;
    crashes.push_back(Describe(death, user));
    crashes.back().may_be_meant = !is_certain;
  }
  return crashes;
}

}  // namespace

CrashLog::CrashLog(const std::string& folder, const std::string& shown_folder, uint32_t command)
    : path_(folder + "/crashes" + std::to_string(command)),
      shown_path_(shown_folder + path_.substr(folder.size())) {}

Environment CrashLog::environment() const {
  // g++'s AddressSanitizer otherwise insists on being the first library.
  std::string options = "verify_asan_link_order=0";
  if (const char* users = std::getenv("ASAN_OPTIONS")) options += std::string(":") + users;
  return {{wire::kCrashesVariable, shown_path_}, {"ASAN_OPTIONS", options}};
}

std::vector<Crash> CrashLog::Crashes(std::span<const wire::DeviceUser> device_users,
                                     std::span<const int> exit_statuses) const {
  std::vector<Death> deaths = ReadDeaths(path_);
  for (const auto& [pid, signal] : orphans_) deaths.push_back({.signal = signal, .pid = pid});
  return FindCrashes(deaths, device_users, exit_statuses);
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
