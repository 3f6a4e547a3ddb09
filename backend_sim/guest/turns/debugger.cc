#include "turns/debugger.h"

#include <alloca.h>
#include <fcntl.h>

#include <algorithm>
#include <string_view>

namespace simverbs::trap {
namespace {

// `rdtsc` raises SIGSEGV with the code SI_KERNEL, and starts with the byte 15. gdb keeps SIGTRAP
// for itself, so it must hand on those of our own single steps, which have the trap flag set.
constexpr std::string_view kCommands = R"(handle SIGSYS SIGSEGV SIG63 nostop noprint pass
catch signal SIGSEGV
condition $bpnum $_siginfo.si_code != 128 || *(char *) $rip != 15
catch signal SIGTRAP
condition $bpnum ((int) $eflags & 0x100) != 0
commands
silent
signal SIGTRAP
end
)";
constexpr char kCommandsPath[] = "/proc/self/fd/1003/gdbinit";

int TracerOfThisProcess() {
  int tracer = 0;
  ForEachLine("/proc/self/status", [&](std::string_view line) {
    if (TakePrefix(line, "TracerPid:")) tracer = static_cast<int>(TakeNumber(line));
    return true;
  });
  return tracer;
}

}  // namespace

bool IsDebugger(std::span<char*> arguments) {
  if (arguments.empty()) return false;
  const std::string_view name = BaseName(arguments[0]);
  return name == "gdb" || name == "gdb-multiarch" || name == "cuda-gdb";
}

void ConfigureDebugger(channel::ProcessSlot& process, std::span<char*> arguments,
                       char** environment) {
  if (process.debugger != 0) return;
  process.debugger = process.real_id;
  const long file = Kernel(SYS_open, kCommandsPath, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  Kernel(SYS_write, file, kCommands.data(), kCommands.size());
  auto* words = static_cast<const char**>(alloca((arguments.size() + 3) * sizeof(char*)));
  words[0] = arguments[0];
  words[1] = "-x";
  words[2] = kCommandsPath;
  *std::copy(arguments.begin() + 1, arguments.end(), words + 3) = nullptr;
  Kernel(SYS_execve, "/proc/self/exe", words, environment);
}

bool IsDebuggee(const channel::ProcessSlot& process, std::span<char*> arguments) {
  // gdb starts it through a shell.
  const bool is_shell = arguments.size() == 3 && std::string_view(arguments[1]) == "-c" &&
                        StartsWith(arguments[2], "exec ");
  return process.debugger != 0 && !is_shell && TracerOfThisProcess() == process.debugger;
}

}  // namespace simverbs::trap
