#include "processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "simverbs/errno_names.h"

namespace simverbs::tools::runner {
namespace {

namespace fs = std::filesystem;

// As a shell has them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

std::string Before(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  return old != nullptr && *old != '\0' ? item + ":" + old : item;
}

}  // namespace

absl::StatusOr<Launcher> Launcher::For(const Fabric& fabric, const Signals& signals,
                                       const Janitor& janitor, const CrashLog& crash_log,
                                       const Request& request) {
  std::error_code error;
  fs::path library = (fs::read_symlink("/proc/self/exe", error).parent_path() / SIMVERBS_PRELOAD)
                         .lexically_normal();
  server::DeterministicRun* deterministic = fabric.deterministic();
  const fs::path trap = library.parent_path() / "libsimverbs_trap.so";
  for (const fs::path& needed : {library, deterministic != nullptr ? trap : library}) {
    if (!fs::exists(needed, error)) return absl::NotFoundError("cannot find " + needed.string());
  }
  const std::string folder = fabric.shown_folder();
  const auto as_shown = [&](const std::string& path) {
    return folder + path.substr(fabric.folder().size());
  };
  std::string libraries = library.parent_path();
  // LD_PRELOAD has no way to quote these.
  if (libraries.find_first_of(" :") != std::string::npos) {
    fs::create_directory_symlink(libraries, fabric.folder() + "/lib", error);
    libraries = folder + "/lib";
  }
  std::string preload = libraries / library.filename();
  if (deterministic != nullptr) preload = (libraries / trap.filename()).string() + ":" + preload;

  fs::create_directory(fabric.scratch(), error);
  Launcher launcher(signals, janitor, request);
  launcher.deterministic_ = deterministic;
  launcher.environment_ = {{wire::kFolderVariable, folder},
                           {wire::kCommandVariable, std::to_string(fabric.command())},
                           {kScratchVariable, as_shown(fabric.scratch())},
                           {"LD_PRELOAD", Before("LD_PRELOAD", preload)}};
  for (const auto& variable : crash_log.environment()) launcher.environment_.push_back(variable);
  if (request.settings.gpus.count != 0) {
    if (!fs::exists(library.parent_path() / "cuda/libcuda.so.1", error))
      return absl::NotFoundError("cannot find " +
                                 (library.parent_path() / "cuda/libcuda.so.1").string());
    launcher.environment_.emplace_back("LD_LIBRARY_PATH",
                                       Before("LD_LIBRARY_PATH", libraries + "/cuda"));
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // We hold two descriptors for each channel of each process.
  getrlimit(RLIMIT_NOFILE, &launcher.descriptors_);
  const rlimit most{launcher.descriptors_.rlim_max, launcher.descriptors_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &most);
  return launcher;
}

pid_t Launcher::Start(std::vector<std::string> command, const Placement& placement) const {
  const pid_t child = deterministic_ != nullptr ? deterministic_->Fork(placement.name) : fork();
  // Both sides set the group, so that it is there whichever runs first.
  if (placement.in_background && child >= 0) setpgid(child, child);
  if (child != 0) return child;

  signals_->RestoreInChild();
  janitor_->MarkChild();
  if (placement.in_background) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (placement.output >= 0) dup2(placement.output, STDERR_FILENO);
  if (placement.output >= 0 || request_->json) dup2(STDERR_FILENO, STDOUT_FILENO);
  setrlimit(RLIMIT_NOFILE, &descriptors_);
  for (const auto& [name, value] : environment_) setenv(name.c_str(), value.c_str(), 1);
  if (placement.host)
    setenv(wire::kHostVariable, ("host" + std::to_string(*placement.host)).c_str(), 1);
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  if (deterministic_ != nullptr) deterministic_->AwaitFirstTurn(command[0]);
  execvp(argv[0], argv.data());
  const int error = errno;
  if (deterministic_ != nullptr) deterministic_->NoteFailedExec();
  std::fprintf(stderr, "simverbs-run: cannot run %s: %s\n", argv[0], DescribeErrno(error).c_str());
  _exit(error == ENOENT ? kNotFound : kCannotRun);
}

std::vector<Process> LiveProcesses() {
  std::vector<Process> processes;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", error)) {
    // "12 (name) S 1 12 ...", where the name can hold anything.
    std::string line;
    Process process;
    if (std::sscanf(entry.path().filename().c_str(), "%d", &process.pid) != 1) continue;
    std::getline(std::ifstream(entry.path() / "stat"), line, '\0');
    char state = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> process.parent >>
        process.group;
    process.busy = state == 'R' || state == 'D';
    // A process whose main thread has ended shows as a zombie, but still has other threads.
    const bool ended = state == 'Z' && fs::hard_link_count(entry.path() / "task", error) <= 3;
    if (!ended) processes.push_back(process);
  }
  return processes;
}

std::vector<Process> LiveDescendants() {
  std::multimap<pid_t, Process> children;
  for (const Process& process : LiveProcesses()) children.emplace(process.parent, process);
  std::vector<Process> found;
  for (std::vector<pid_t> parents = {getpid()}; !parents.empty();) {
    const auto [first, end] = children.equal_range(parents.back());
    parents.pop_back();
    for (auto child = first; child != end; ++child) {
      found.push_back(child->second);
      parents.push_back(child->second.pid);
    }
  }
  return found;
}

}  // namespace simverbs::tools::runner
