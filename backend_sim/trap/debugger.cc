#include "debugger.h"

#include <alloca.h>

#include <algorithm>
#include <iterator>

namespace simverbs::trap {
namespace {

// `rdtsc` raises SIGSEGV with the code SI_KERNEL, and starts with the byte 15.
constexpr const char* kCommands[] = {
    "-iex=with confirm off -- handle SIGSYS SIGSEGV SIGTRAP SIG63 nostop noprint pass",
    "-iex=catch signal SIGSEGV",
    "-iex=condition $bpnum $_siginfo.si_code != 128 || *(unsigned char *) $pc != 15",
};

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

void ConfigureDebugger(wire::ProcessSlot& process, std::span<char*> arguments, char** environment) {
  if (process.debugger != 0) return;
  process.debugger = process.real_id;
  auto* words = static_cast<const char**>(
      alloca((arguments.size() + std::size(kCommands) + 1) * sizeof(char*)));
  words[0] = arguments[0];
  const char** rest = std::ranges::copy(kCommands, words + 1).out;
  *std::copy(arguments.begin() + 1, arguments.end(), rest) = nullptr;
  Kernel(SYS_execve, "/proc/self/exe", words, environment);
}

bool IsDebuggee(const wire::ProcessSlot& process, std::span<char*> arguments) {
  // gdb starts it through a shell.
  const bool is_shell = arguments.size() == 3 && std::string_view(arguments[1]) == "-c" &&
                        StartsWith(arguments[2], "exec ");
  return process.debugger != 0 && !is_shell && TracerOfThisProcess() == process.debugger;
}

}  // namespace simverbs::trap
