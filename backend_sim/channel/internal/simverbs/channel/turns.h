// The memory that simverbs-run shares with every process of a deterministic run, and how the turn
// is handed over through it.
//
// One party has the turn, and only that one writes here. A thread gives it up by filling in its
// Request, setting its state to kAsking and writing to the doorbell. It then sleeps on that state
// as a futex, until simverbs-run sets it to kRunning again.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "simverbs/channel/file_calls.h"
#include "simverbs/channel/host_table.h"
#include "simverbs/channel/name_locks.h"
#include "simverbs/channel/verb_points.h"
#include "simverbs/scheduler/point.h"
#include "simverbs/scheduler/wait.h"

namespace simverbs::channel {

// Every process inherits these, and can neither close nor replace them.
inline constexpr int kTurnsFd = 1000;     // A file that holds the Turns.
inline constexpr int kDoorbellFd = 1001;  // An eventfd.
// An epoll, to which a thread adds the descriptors that it waits for. The data is WatchKeyOf it.
inline constexpr int kWatchFd = 1002;
inline constexpr int kFolderFd = 1003;        // The run's folder.
inline constexpr int kNamesFd = 1004;         // The file of name_locks.h.
inline constexpr int kPlaceholdersFd = 1005;  // These two are described in file_calls.h.
inline constexpr int kEpollTagFd = 1006;
// Each of these is for stdout, and the next number is for stderr.
inline constexpr int kOutputPipeFd = 1007;  // The pipe that programs see, open at both ends.
inline constexpr int kRealOutputFd = 1009;
inline constexpr int kFirstReservedFd = kTurnsFd;
inline constexpr int kLastReservedFd = kRealOutputFd + 1;

// The name of the run's folder, which is the same in every run.
inline constexpr char kStableFolder[] = "/proc/self/fd/1003";
// Below it, the files that stand in for those of the machine, each under its whole path.
inline constexpr char kOverlayFolder[] = "/overlay";

// The machine that programs see. Its time stamp counter counts nanoseconds.
inline constexpr int kProcessors = 4;
inline constexpr uint64_t kMemoryBytes = uint64_t{16} << 30;
inline constexpr Time kUptimeAtStart = std::chrono::seconds(1000);
inline constexpr Time kTimeOfDayAtStart = std::chrono::seconds(1'893'456'000);  // 2030-01-01.

// Process and thread ids count up from here. Linux gives none above 4,194,304, so an id shows by
// its size whether it is real.
inline constexpr int32_t kFirstId = 5'000'000;
inline constexpr int32_t kRunnerId = kFirstId;
inline constexpr int32_t kOuterGroupId = kFirstId + 1;
inline constexpr int32_t kOuterSessionId = kFirstId + 2;
inline constexpr uint32_t kMaxIds = 1'000'000;  // In a whole run.
inline constexpr uint32_t kMaxThreads = 4096;   // At one time.
inline constexpr uint32_t kMaxProcesses = 1024;

// How late a thread that is busy may see what the fabric has done, and so also how long the fabric
// may leave a post in its ring. The fabric's own times are exact. That spares a turn for each post
// and each packet.
inline constexpr Duration kFabricSlack = std::chrono::microseconds(1);

// The ways in which a run can depend on more than its seed.
enum class Escape : uint8_t {
  kUncontrolledProgram,
  kUncontrolledCall,
  kOutsideSocket,
  kGpu,
  kInput,
  kEndlessLoop,
  kTakenName,
  kSharedName,
  kRealClock,
  kMachineData,
  kUnmodelledChange,
};

struct Request {
  enum class Kind : uint8_t {
    kYield,
    kWait,         // Also for the first `count` of Turns::awaited_files. A reply of 1 means EINTR.
    kFileCall,     // Answers Turns::file_call. It keeps the turn.
    kVerbsCall,    // The same for a message in its bytes. The reply is 0 if that went by socket.
    kServeFabric,  // Answers what the process has sent by socket. It keeps the turn.
    kWriteMachineFiles,  // Puts those of /proc and /sys into the overlay. It keeps the turn.
    kWriteHostFiles,     // Brings the tree of `host` up to date. It keeps the turn.
    kEscape,             // It keeps the turn.
    kAwaitName,          // Until no other run has `name`. It keeps the turn.
    kNewTemporaryName,   // It has just made the file of `descriptor`, and keeps the turn.
    kLosePages,          // It keeps the turn.
    kFindLockHolder,  // The reply is 1 if an outsider has locked `descriptor`. It keeps the turn.
    kWakeFutex,       // The reply is how many it woke and moved.
    kStartThread,
    kEndThread,        // It gets no reply. Its joiner waits on `wait.futex`, if `count` is not 0.
    kExec,             // The process has a new program, and no other thread.
    kSignal,           // The thread has sent it, unless it is SIGKILL, SIGSTOP or SIGCONT.
    kDetach,           // It goes on without the turn, until its next request.
    kLongComputation,  // It has computed for long without a call.
    kPreempt,          // It has come to a point that the schedule names.
  };

  Kind kind{};
  // Whether it has done more in this turn than find that its wait was not over.
  uint8_t made_progress = 0;
  scheduler::Wait wait{};
  int32_t count = 0;
  int32_t requeue_count = 0;
  scheduler::FutexKey requeue_to{};
  uint32_t thread = 0;  // The slot of a new one; or the real id of the one that a signal is for.
  int32_t target = 0;   // A real pid, or a real process group as a negative number.
  int32_t signal = 0;
  Escape escape{};
  scheduler::Point point{};
  NameKey name{};
  int32_t descriptor = -1;
  PageLoss loss{};
  uint64_t token = 0;
  uint32_t host = 0;
};

// A thread's points of one kind. simverbs-run sets it up when the thread starts.
struct PointCounter {
  uint64_t passed;
  uint64_t next_preemption;
};

struct ThreadSlot {
  enum class State : uint32_t { kAsking, kRunning, kDetached };

  std::atomic<State> state;
  std::atomic<bool> in_use;
  uint32_t process;
  int32_t id;
  int32_t real_id;
  Request request;
  int32_t reply;
  scheduler::Wakeup why;
  uint32_t watch_serial;
  std::array<char, 128> subject;  // Of an escape; or the program that it is about to exec.

  // These tell simverbs-run why a thread is slow to give up the turn.
  std::atomic<uint64_t> calls;
  std::atomic<uint8_t> is_in_exec;
  std::atomic<uint8_t> writes_output;  // Whoever reads the run's output may be slow.

  // These are for the report of a deadlock.
  uint64_t context;  // The address of the ucontext_t in which the program was stopped.
  uint32_t descriptor_count;
  std::array<int32_t, 64> descriptors;  // The first that it waits for.
  uint64_t futex_address;

  alignas(64) std::byte trap_state[20480];
};

inline constexpr int8_t kNoStream = -1;

struct ProcessSlot {
  std::atomic<bool> in_use;
  int32_t id;
  int32_t parent_id;
  int32_t real_id;
  int32_t debugger;  // The real pid of the gdb that stands in its place; or 0.
  int32_t parent_death_signal;
  uint32_t host;             // The last that its environment was seen to name; or kEveryHost.
  uint32_t host_in_outages;  // The same, but it outlasts an exec with no host.
  uint64_t ignored_signals;
  Time next_timer;
  // During an exec, which of the first descriptors are the run's stdout (0) and stderr (1).
  std::array<int8_t, 10> output_streams;
  alignas(64) std::byte trap_state[20480];
};

struct FileIdentity {
  bool operator==(const FileIdentity&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
};

struct Turns {
  // Null if the run has no room for another. The caller fills it in, and gives it an id.
  ThreadSlot* NewThread() { return Claim(threads); }
  ProcessSlot* NewProcess() { return Claim(processes); }
  bool has_ids_left() const { return id_count < kMaxIds; }
  int32_t NewId(int32_t real_id) {
    real_ids[id_count] = real_id;
    return kFirstId + static_cast<int32_t>(id_count++);
  }
  // The id that programs know a real one by; or 0 if it is not of this run.
  int32_t IdOf(int32_t real_id) const {
    for (uint32_t i = id_count < kMaxIds ? id_count : kMaxIds;
         i-- > kOuterSessionId - kFirstId + 1;) {
      if (real_ids[i] == real_id) return kFirstId + static_cast<int32_t>(i);
    }
    return 0;
  }

  bool IsInherited(FileIdentity file) const {
    for (uint32_t i = 0; i < inherited_count && i < inherited.size(); ++i) {
      if (inherited[i] == file) return true;
    }
    return false;
  }

  template <typename Slot, size_t kCount>
  static Slot* Claim(std::array<Slot, kCount>& slots) {
    for (Slot& slot : slots) {
      if (!slot.in_use && !slot.in_use.exchange(true)) return &slot;
    }
    return nullptr;
  }

  Time now;
  Time turn_ends;
  uint32_t holder;  // The thread that was last given the turn.

  uint64_t seed;
  uint16_t loopback_net;
  uint32_t host_count;
  std::array<std::array<uint8_t, 4>, 256> host_addresses;
  std::array<char, 256 * sizeof(HostTable::Name)> host_names;  // As HostTable takes them.
  uint32_t has_subreaper;                                      // Some process adopts orphans.
  uint64_t proc_device;
  uint64_t anonymous_device;  // That of epolls and eventfds.
  Time real_start;            // The time of day.
  std::array<char, 4096> folder;
  // The pipes, sockets and terminals that the run has inherited. A pipe that nobody can write to
  // any more is not among them.
  uint32_t inherited_count;
  std::array<FileIdentity, 32> inherited;
  std::array<FileIdentity, 2> output_pipes;
  uint32_t writers_await_the_reader;  // It notes the virtual time of each write.

  uint32_t run_number;  // Among the runs that share the locks on names.
  bool shares_names;    // It has given up waiting for the other runs.
  std::array<FileIdentity, 4> temporary_folders;

  FileCall file_call;
  FileTable files;
  std::array<AwaitedFile, kMaxFiles> awaited_files;

  uint32_t id_count;
  std::array<int32_t, kMaxIds> real_ids;
  std::array<ProcessSlot, kMaxProcesses> processes;
  std::array<ThreadSlot, kMaxThreads> threads;
  std::array<std::array<PointCounter, scheduler::kThreadPoints>, kMaxThreads> points;
  alignas(64) std::byte trap_state[2 << 20];
};

// Each socket to the outside has an entry with this data, which Linux removes when it is closed.
inline constexpr uint64_t kOutsideSocketKey = UINT64_MAX;

constexpr uint64_t WatchKeyOf(uint32_t thread, uint32_t serial) {
  return uint64_t{serial} << 32 | thread;
}

}  // namespace simverbs::channel
