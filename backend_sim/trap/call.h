// A system call that the program has made, and the files that perform them.
#pragma once

#include <ucontext.h>

#include <array>
#include <csignal>
#include <optional>
#include <type_traits>

#include "kernel.h"

namespace simverbs::trap {

// In place of a result: a signal has come, whose SA_RESTART decides between EINTR and a new try.
inline constexpr long kInterrupted = -512;

struct Call {
  // How much virtual time it takes. Calls that a program makes more or less often as addresses and
  // the sizes of files differ must be free, or those would change the schedule.
  enum class Cost { kCall, kFree, kEmptyPoll, kClockReading };

  template <typename T>
  T Get(size_t index) const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(arguments[index]);
    } else {
      return static_cast<T>(arguments[index]);
    }
  }
  void Set(size_t index, auto value) { arguments[index] = ToRegister(value); }

  // Has the kernel perform it, with the arguments as they now are.
  long Forward() const {
    const auto& [a, b, c, d, e, f] = arguments;
    return simverbs_syscall(number, a, b, c, d, e, f);
  }

  long number;
  std::array<long, 6> arguments;
  ucontext_t& context;
  Cost cost = Cost::kCall;
};

// Each gives the result of the calls that its file is about, and nothing for any other.
using Result = std::optional<long>;
Result PerformChanceCall(Call& call);
Result PerformClockCall(Call& call);
Result PerformDescriptorCall(Call& call);
Result PerformExecCall(Call& call);
Result PerformFutexCall(Call& call);
Result PerformIdentityCall(Call& call);
Result PerformMemoryCall(Call& call);
Result PerformPathCall(Call& call);
Result PerformPollCall(Call& call);
Result PerformProcessCall(Call& call);
Result PerformSignalCall(Call& call);
Result PerformSocketCall(Call& call);
Result PerformTimerCall(Call& call);
Result PerformTransferCall(Call& call);

// The handler of SIGSYS.
void OnSystemCall(int signal, siginfo_t* info, void* context);

// Not calls of Linux's. The one spends as many nanoseconds as its argument says, and the other
// makes the switch that is due at that Point.
inline constexpr long kSpendCall = 0x5376;
inline constexpr long kSwitchCall = 0x5377;

}  // namespace simverbs::trap
