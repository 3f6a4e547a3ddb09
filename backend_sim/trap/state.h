// What the trap remembers of a thread, of a process and of the run. All of it lies in the shared
// wire::Turns, so it lasts through an exec, and a child that borrows its parent's memory has its
// own. Only the thread that has the turn touches it.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include <array>
#include <climits>
#include <cstdint>

#include "kernel.h"
#include "simverbs/core/random.h"
#include "simverbs/wire/turns.h"

namespace simverbs::trap {

using SignalSet = uint64_t;
using Path = Text<PATH_MAX>;
using Ip = std::array<uint8_t, 16>;  // IPv4 is mapped into IPv6.

// A struct sigaction as the kernel has it.
struct Action {
  uintptr_t handler = 0;
  uint64_t flags = 0;
  void (*restorer)() = nullptr;
  SignalSet mask = 0;
};

struct Timer {
  enum class Kind : uint8_t { kFree, kInterval, kPosix, kDescriptor };

  Kind kind;
  int name;  // ITIMER_REAL or its like; the id from timer_create; or the descriptor.
  clockid_t clock;
  Time due;
  Duration period;
  int signal;  // 0 for none.
  int thread;  // The real id of the one that gets it; or 0 for the process.
  sigval value;
  int overruns;
};

// All that a loop's next turn can depend on, but for the memory that it does not change.
struct LoopState {
  bool operator==(const LoopState&) const = default;

  std::array<greg_t, REG_EFL + 1> registers;
  std::array<uint64_t, 48> vectors;
  std::array<uint64_t, 272> stack;
};

// How far single-stepping has got. spins.cc has the steps.
struct Stepping {
  enum class Phase : uint8_t { kOff, kSeeking, kParking, kResuming };

  Phase phase;
  uint32_t steps;  // Since `start`.
  uint32_t most_steps;
  uint32_t steps_left;
  uint32_t period;
  LoopState start;
  std::array<greg_t, REG_EFL + 1> lowest;
  uintptr_t operand;  // What the last instruction may have stored to; or 0.
  std::array<uint8_t, 72> operand_bytes;
};

struct ThreadState {
  wire::ThreadSlot* slot;  // First, because GS points here.
  sim::Random random;
  Duration cpu_time;
  uint64_t affinity;
  uintptr_t clear_on_exit;
  bool made_progress;
  bool is_in_verb;
  bool is_before_call;  // It has passed Point::kBeforeCall, and made only free calls since.
  uint32_t tracees;     // They cannot take a turn, so it keeps its own.

  SignalSet mask_outside_verb;
  SignalSet shadow_mask;  // Those of our own signals that the program believes to be blocked.

  uint32_t empty_polls;
  uint32_t clock_readings;
  uint32_t locks;

  int tick_timer;
  Duration tick;
  uint64_t calls_at_last_tick;
  uint32_t quiet_ticks;
  Duration real_cpu_time_when_quiet;
  Stepping stepping;

  SignalSet pending_before_write;

  std::array<Path, 2> paths;
  Path parent_path;
};

struct ProcessState {
  // The shared mapping that a futex was last found in.
  struct Mapping {
    uintptr_t start;
    uintptr_t end;
    scheduler::FutexKey key;
  };

  uint64_t address_space;
  Mapping last_mapping;
  Duration cpu_time;
  uint32_t programs_started;
  bool has_signalfd;
  std::array<Action, NSIG> actions;
  int last_timer_id;
  std::array<Timer, 128> timers;
};

struct RunState {
  uint64_t address_spaces;
  uint32_t names_made;
  uint32_t ports_given;
  bool has_machine_files;
  bool has_preempted;
  uint32_t claim_count;
  std::array<wire::NameKey, 8192> claims;  // A hash table of the names that the run has locked.
  uint32_t segment_count;
  std::array<int, 16384> segments;  // The real ids of System V shared memory.

  enum class UdpPort : uint8_t { kUnused, kBound, kWildcard };
  std::array<UdpPort, 65536> udp_ports;
  std::array<Ip, 65536> dialled;  // By a TCP client's port, the address that it connected to.
};

static_assert(sizeof(ThreadState) <= sizeof(wire::ThreadSlot::trap_state));
static_assert(sizeof(ProcessState) <= sizeof(wire::ProcessSlot::trap_state));
static_assert(sizeof(RunState) <= sizeof(wire::Turns::trap_state));

// Null in a process that does not take turns.
inline wire::Turns* turns = nullptr;

inline ThreadState& StateOf(wire::ThreadSlot& slot) {
  return *reinterpret_cast<ThreadState*>(slot.trap_state);
}
inline ProcessState& StateOf(wire::ProcessSlot& slot) {
  return *reinterpret_cast<ProcessState*>(slot.trap_state);
}

// Thread-local storage would not do: a child of posix_spawn shares its parent's. Nothing else on
// Linux uses GS.
inline wire::ThreadSlot& ThisSlot() {
  wire::ThreadSlot* slot = nullptr;
  asm volatile("movq %%gs:0, %0" : "=r"(slot));
  return *slot;
}
inline ThreadState& ThisThread() { return StateOf(ThisSlot()); }
inline wire::ProcessSlot& ThisProcessSlot() { return turns->processes[ThisSlot().process]; }
inline ProcessState& ThisProcess() { return StateOf(ThisProcessSlot()); }
inline RunState& ThisRun() { return *reinterpret_cast<RunState*>(turns->trap_state); }

inline uint32_t IndexOf(const wire::ThreadSlot& slot) {
  return static_cast<uint32_t>(&slot - turns->threads.data());
}

}  // namespace simverbs::trap
