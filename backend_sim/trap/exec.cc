#include "exec.h"

#include <alloca.h>
#include <sys/prctl.h>

#include "call.h"
#include "output.h"
#include "paths.h"
#include "signals.h"
#include "spins.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

constexpr std::string_view kPreloadVariable = "LD_PRELOAD=";
constexpr std::string_view kOwnName = "libsimverbs_trap.so";

// It has no constructor to run, which would be too late.
alignas(Path) std::byte own_file_storage[sizeof(Path)];
Path& OwnFile() { return *reinterpret_cast<Path*>(own_file_storage); }

// `out` has room for one more variable than there are. A program that clears the environment must
// not lose this library.
void CopyWithOwnFile(char* const* environment, const char** out) {
  const std::string_view others = FindVariable(environment, kPreloadVariable);
  const bool has_own_file = others.find(kOwnName) != std::string_view::npos;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (has_own_file || !StartsWith(*environment, kPreloadVariable)) *out++ = *environment;
  }
  if (!has_own_file) {
    Path& variable = ThisThread().paths[1];
    *out++ = variable.Assign(kPreloadVariable, OwnFile().view(), ":", others).c_str();
  }
  *out = nullptr;
}

// The path is the argument at `index`, and the environment comes two after it.
long Exec(Call& call, size_t index) {
  const auto* path = call.Get<const char*>(index);
  if (path == nullptr) return -EFAULT;
  auto* const* environment = call.Get<char* const*>(index + 2);
  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  auto* copy = static_cast<const char**>(alloca((count + 2) * sizeof(char*)));
  CopyWithOwnFile(environment, copy);
  call.Set(index + 2, copy);
  call.Set(index, RealPath(path, ThisThread().paths[0]));

  // The new program inherits the mask. Its loader reads the time stamp counter before we can help.
  wire::ThreadSlot& slot = ThisSlot();
  SetSubject(path);
  StopTicks();
  RestoreRealOutput();
  const SignalSet all = SetMask(MaskIn(call.context));
  Kernel(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  slot.is_in_exec = true;
  const long error = call.Forward();
  slot.is_in_exec = false;
  Kernel(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
  SetMask(all);
  HideRealOutput();
  StartTicks();
  return error;
}

}  // namespace

std::string_view FindVariable(char* const* environment, std::string_view name_and_equals_sign) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::string_view value = *environment; TakePrefix(value, name_and_equals_sign))
      return value;
  }
  return "";
}

void RememberOwnFile(char** environment) {
  for (std::string_view files = FindVariable(environment, kPreloadVariable); !files.empty();) {
    std::string_view file = TakeUntil(files, ':');
    file.remove_prefix(file.rfind(' ') + 1);
    if (BaseName(file) == kOwnName) OwnFile().Assign(file);
  }
}

Result PerformExecCall(Call& call) {
  if (call.number == SYS_execve) return Exec(call, 0);
  if (call.number == SYS_execveat) return Exec(call, 1);
  return std::nullopt;
}

}  // namespace simverbs::trap
