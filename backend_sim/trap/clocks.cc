#include "clocks.h"

#include <elf.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/times.h>

#include <chrono>
#include <span>
#include <string_view>

#include "call.h"
#include "signals.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

constexpr int64_t kNanosecondsInASecond = 1'000'000'000;
constexpr Duration kClockTick = std::chrono::milliseconds(10);  // That of times(2).

bool IsTimeOfDay(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
         clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
}

// A negative clock is that of some process's or thread's processor time.
Duration Read(clockid_t clock) {
  if (clock == CLOCK_THREAD_CPUTIME_ID) return ThisThread().cpu_time;
  if (clock == CLOCK_PROCESS_CPUTIME_ID || clock < 0) return ThisProcess().cpu_time;
  return Now() + (IsTimeOfDay(clock) ? wire::kTimeOfDayAtStart : wire::kUptimeAtStart);
}

long Sleep(const Call& call, Time deadline, timespec* remaining) {
  while (true) {
    const WaitEnd end = BlockUnlessSignalled({.deadline = deadline}, MaskIn(call.context));
    if (Now() >= deadline) return 0;
    if (end != WaitEnd::kSignalled) continue;
    if (remaining != nullptr) *remaining = ToTimespec(deadline - Now());
    return -EINTR;
  }
}

long SleepOn(const Call& call, clockid_t clock, int flags, size_t time_index) {
  const auto* given = call.Get<const timespec*>(time_index);
  if (given == nullptr) return -EFAULT;
  const std::optional<Duration> time = ToDuration(*given);
  if (!time) return -EINVAL;
  if ((flags & TIMER_ABSTIME) != 0) return Sleep(call, WhenClockShows(clock, *time), nullptr);
  return Sleep(call, After(Now(), *time), call.Get<timespec*>(time_index + 1));
}

long DescribeSystem(struct sysinfo& out) {
  out = {};
  out.uptime = ToTimespec(Read(CLOCK_BOOTTIME)).tv_sec;
  out.totalram = wire::kMemoryBytes;
  out.freeram = wire::kMemoryBytes / 2;
  out.procs = 1;
  out.mem_unit = 1;
  return 0;
}

Result ReadClock(Call& call) {
  switch (call.number) {
    case SYS_clock_gettime:
      if (call.Get<clockid_t>(0) > CLOCK_TAI) return -EINVAL;
      if (call.arguments[1] == 0) return -EFAULT;
      *call.Get<timespec*>(1) = ToTimespec(Read(call.Get<clockid_t>(0)));
      return 0;
    case SYS_gettimeofday:
      if (auto* out = call.Get<timeval*>(0)) *out = ToTimeval(Read(CLOCK_REALTIME));
      if (auto* zone = call.Get<struct timezone*>(1)) *zone = {};
      return 0;
    case SYS_time: {
      const time_t seconds = ToTimespec(Read(CLOCK_REALTIME)).tv_sec;
      if (auto* out = call.Get<time_t*>(0)) *out = seconds;
      return seconds;
    }
    case SYS_times:
      if (auto* out = call.Get<tms*>(0)) *out = {ThisProcess().cpu_time / kClockTick, 0, 0, 0};
      return Read(CLOCK_BOOTTIME) / kClockTick;
    case SYS_getrusage: {
      rusage& out = *call.Get<rusage*>(1) = {};
      if (call.Get<int>(0) == RUSAGE_SELF) out.ru_utime = ToTimeval(ThisProcess().cpu_time);
      if (call.Get<int>(0) == RUSAGE_THREAD) out.ru_utime = ToTimeval(ThisThread().cpu_time);
      return 0;
    }
    case SYS_sysinfo: return DescribeSystem(*call.Get<struct sysinfo*>(0));
    default: return std::nullopt;
  }
}

// The call that a function of the vDSO stands for; or 0.
uint32_t CallBehind(std::string_view function) {
  if (function == "__vdso_clock_gettime") return SYS_clock_gettime;
  if (function == "__vdso_clock_getres") return SYS_clock_getres;
  if (function == "__vdso_gettimeofday") return SYS_gettimeofday;
  if (function == "__vdso_time") return SYS_time;
  if (function == "__vdso_getcpu") return SYS_getcpu;
  if (function == "__vdso_getrandom") return SYS_getrandom;
  return 0;
}

}  // namespace

std::optional<Duration> ToDuration(const timespec& time) {
  if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= kNanosecondsInASecond)
    return std::nullopt;
  if (time.tv_sec >= kNever.count() / kNanosecondsInASecond) return kNever;
  return Duration(time.tv_sec * kNanosecondsInASecond + time.tv_nsec);
}

std::optional<Duration> ToDuration(const timeval& time) {
  constexpr int64_t kMillion = 1'000'000;
  return ToDuration(
      timespec{time.tv_sec + time.tv_usec / kMillion, time.tv_usec % kMillion * 1000});
}

timespec ToTimespec(Duration time) {
  return {time.count() / kNanosecondsInASecond, time.count() % kNanosecondsInASecond};
}

timeval ToTimeval(Duration time) {
  const timespec exact = ToTimespec(time);
  return {exact.tv_sec, exact.tv_nsec / 1000};
}

std::optional<Time> DeadlineAfter(const timespec* length) {
  if (length == nullptr) return kNever;
  const std::optional<Duration> time = ToDuration(*length);
  if (!time) return std::nullopt;
  return After(Now(), *time);
}

Time WhenClockShows(clockid_t clock, Duration reading) {
  if (reading == kNever) return kNever;
  return After(Now(), std::max(reading - Read(clock), Duration::zero()));
}

// It is written through /proc, since a kernel may have sealed it against mprotect.
bool RedirectVdso(uintptr_t vdso) {
  if (vdso == 0) return true;
  const Descriptor memory(Kernel(SYS_open, "/proc/self/mem", O_RDWR | O_CLOEXEC));
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(vdso);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(vdso + header.e_shoff),
                           header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const auto* names = reinterpret_cast<const char*>(vdso + sections[section.sh_link].sh_offset);
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(vdso + section.sh_offset),
                   section.sh_size / sizeof(Elf64_Sym))) {
      const uint64_t number = CallBehind(names + symbol.st_name);
      if (number == 0) continue;
      // mov $number, %eax; syscall; ret
      const uint64_t code = 0xc3'050f'00000000'b8 | number << 8;
      if (Kernel(SYS_pwrite64, memory.get(), &code, sizeof code, vdso + symbol.st_value) < 0)
        return false;
    }
  }
  return true;
}

void OnSegmentationFault(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  greg_t* registers = context.uc_mcontext.gregs;
  // A privileged instruction was fetched, so it can be read. A bad jump has another code.
  const auto* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
  const bool is_privileged = info->si_code == SI_KERNEL && code[0] == 0x0f;
  const bool is_rdtsc = is_privileged && code[1] == 0x31;
  const bool is_rdtscp = is_privileged && code[1] == 0x01 && code[2] == 0xf9;
  if (!is_rdtsc && !is_rdtscp) return PassToProgram(signal, info, context);

  EnterFrom(context);
  const int64_t counter = Read(CLOCK_BOOTTIME).count();
  registers[REG_RAX] = counter & 0xffffffff;
  registers[REG_RDX] = counter >> 32;
  if (is_rdtscp) registers[REG_RCX] = 0;
  registers[REG_RIP] += is_rdtscp ? 3 : 2;
  SpendOnClockReading();
}

Result PerformClockCall(Call& call) {
  if (const Result result = ReadClock(call)) {
    call.cost = Call::Cost::kClockReading;
    return result;
  }
  switch (call.number) {
    case SYS_clock_getres:
      if (auto* out = call.Get<timespec*>(1)) *out = {0, 1};
      return 0;
    case SYS_nanosleep: return SleepOn(call, CLOCK_MONOTONIC, 0, 0);
    case SYS_clock_nanosleep: return SleepOn(call, call.Get<clockid_t>(0), call.Get<int>(1), 2);
    case SYS_sched_yield: call.cost = Call::Cost::kEmptyPoll; return 0;
    // A virtual time must never be set on the real machine.
    case SYS_adjtimex:
    case SYS_clock_adjtime:
    case SYS_clock_settime:
    case SYS_settimeofday: return -EPERM;
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
