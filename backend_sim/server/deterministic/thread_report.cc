#include "deterministic/thread_report.h"

#include <elfutils/libdwfl.h>
#include <pthread.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "deterministic/real_processes.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

using WaitKind = scheduler::Wait::Kind;

template <typename T>
std::optional<T> ReadFrom(pid_t thread, uint64_t address) {
  T value{};
  const iovec local{&value, sizeof value};
  const iovec remote{reinterpret_cast<void*>(address), sizeof value};
  if (process_vm_readv(thread, &local, 1, &remote, 1, 0) != sizeof value) return std::nullopt;
  return value;
}

// Walks a thread's stack from the registers that its signal frame holds, so it needs no ptrace.
class StackWalker {
 public:
  explicit StackWalker(const wire::ThreadSlot& thread) : thread_(thread) {
    dwfl_linux_proc_report(session_.get(), thread.real_id);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (dwfl_attach_state(session_.get(), nullptr, thread.real_id, &kThreadCallbacks, this))
      dwfl_getthread_frames(session_.get(), thread.real_id, Visit, this);
  }

  const std::vector<wire::NameSite::Frame>& frames() const { return frames_; }

 private:
  static pid_t NextThread(Dwfl* /*session*/, void* self, void** thread) {
    return std::exchange(*thread, self) == nullptr
               ? static_cast<StackWalker*>(self)->thread_.real_id
               : 0;
  }

  static bool ReadWord(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* out, void* self) {
    const auto word =
        ReadFrom<Dwarf_Word>(static_cast<StackWalker*>(self)->thread_.real_id, address);
    *out = word.value_or(0);
    return word.has_value();
  }

  static bool SetRegisters([[maybe_unused]] Dwfl_Thread* thread, [[maybe_unused]] void* self) {
#ifdef __x86_64__
    // In the order in which DWARF numbers them.
    constexpr std::array kOrder = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                   REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                   REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    const wire::ThreadSlot& slot = static_cast<StackWalker*>(self)->thread_;
    const auto saved =
        ReadFrom<mcontext_t>(slot.real_id, slot.context + offsetof(ucontext_t, uc_mcontext));
    if (!saved) return false;
    std::array<Dwarf_Word, kOrder.size()> registers{};
    for (size_t i = 0; i < kOrder.size(); ++i) registers[i] = saved->gregs[kOrder[i]];
    return dwfl_thread_state_registers(thread, 0, registers.size(), registers.data());
#else
    return false;
#endif
  }

  static int Visit(Dwfl_Frame* frame, void* self) {
    constexpr size_t kMostFrames = 32;
    auto& walker = *static_cast<StackWalker*>(self);
    Dwarf_Addr address = 0;
    bool is_innermost = false;
    if (!dwfl_frame_pc(frame, &address, &is_innermost)) return DWARF_CB_ABORT;
    // A return address lies just past its call.
    if (!is_innermost) --address;
    Dwfl_Module* module = dwfl_addrmodule(walker.session_.get(), address);
    Dwarf_Addr bias = 0;
    if (module == nullptr || dwfl_module_getelf(module, &bias) == nullptr) return DWARF_CB_ABORT;
    const char* file =
        dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    walker.frames_.push_back({file, address - bias});
    return walker.frames_.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static constexpr Dwfl_Callbacks kFileCallbacks = {dwfl_linux_proc_find_elf,
                                                    dwfl_standard_find_debuginfo, nullptr, nullptr};
  static constexpr Dwfl_Thread_Callbacks kThreadCallbacks = {NextThread,   nullptr, ReadWord,
                                                             SetRegisters, nullptr, nullptr};

  const wire::ThreadSlot& thread_;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kFileCallbacks), dwfl_end};
  std::vector<wire::NameSite::Frame> frames_;
};

// Of our own frames, only the function that the program called is of interest.
std::vector<std::string> StackOf(const wire::ThreadSlot& thread) {
  constexpr size_t kMostLines = 12;
  std::vector<std::string> lines;
  const StackWalker walker(thread);
  for (const wire::NameSite::Frame& frame : walker.frames()) {
    const SourcePlace place = Locate(frame);
    if (place.offset.starts_with("libsimverbs_")) {
      lines = {"  " + EscapeBytes(place.name())};
    } else if (lines.size() < kMostLines) {
      lines.push_back("  " +
                      EscapeBytes(place.name() + (place.line.empty() ? "" : " at " + place.line)));
    }
    if (place.function == "main") break;
  }
  return lines;
}

// libc keeps real thread ids in a thread that can be joined, and in a locked mutex.
std::string DescribeFutex(const wire::Turns& turns, const wire::ThreadSlot& thread) {
  const auto mutex = ReadFrom<pthread_mutex_t>(thread.real_id, thread.futex_address);
  if (mutex) {
    constexpr int kContended = 2;
    const int word = mutex->__data.__lock;
    const int owner = turns.IdOf(mutex->__data.__owner);
    if (word == kContended && owner != 0) return Format("a mutex that thread %d holds", owner);
    if (const int joined = turns.IdOf(word)) return Format("the end of thread %d", joined);
  }
  return "a futex, as that of a condition variable, a semaphore or a barrier";
}

// "descriptor 5 (pipe)". The kernel's own number for it would differ from run to run.
std::string DescribeDescriptors(const wire::ThreadSlot& thread) {
  if (thread.descriptor_count == 0) return "a signal";
  const size_t named = std::min<size_t>(thread.descriptor_count, thread.descriptors.size());
  std::string text;
  for (const int fd : std::span(thread.descriptors).first(named)) {
    std::error_code ignored;
    std::string what =
        std::filesystem::read_symlink(Format("/proc/%d/fd/%d", thread.real_id, fd), ignored);
    if (what.starts_with("anon_inode:[")) what = what.substr(12, what.size() - 13);
    what = what.starts_with('/') ? "file" : what.substr(0, what.find(':'));
    text += Format("%sdescriptor %d (%s)", text.empty() ? "" : " or ", fd,
                   what.empty() ? "closed" : what.c_str());
  }
  return named < thread.descriptor_count
             ? text + " or " + Count(thread.descriptor_count - named, "other")
             : text;
}

std::string DescribeWait(const wire::Turns& turns, const wire::ThreadSlot& thread,
                         const scheduler::Wait* wait) {
  if (wait == nullptr) return "is running";
  switch (wait->kind) {
    case WaitKind::kTime: return wait->deadline == kNever ? "waits for a signal" : "sleeps";
    case WaitKind::kFutex: return "waits for " + DescribeFutex(turns, thread);
    case WaitKind::kChild: return "waits for a child process";
    case WaitKind::kNews: return "polls, and finds nothing";
    case WaitKind::kSpin: return "spins, and waits for memory to change";
    case WaitKind::kAnyChange:
      if (thread.descriptor_count == 0)
        return "waits for a file lock, or for a FIFO or socket to open";
      [[fallthrough]];
    case WaitKind::kDescriptors: return "waits for " + DescribeDescriptors(thread);
  }
  return "waits";
}

}  // namespace

std::vector<std::string> DescribeProcess(const wire::Turns& turns,
                                         const scheduler::Scheduler& scheduler,
                                         scheduler::ProcessId process) {
  const wire::ProcessSlot& slot = turns.processes[process];
  const std::string name = EscapeBytes(ProgramOf(slot.real_id)) + Format(" (pid %d)", slot.id);
  std::vector<std::string> lines;
  for (const scheduler::ThreadId id : scheduler.ThreadsOf(process)) {
    const wire::ThreadSlot& thread = turns.threads[id];
    lines.push_back(name + Format(": thread %d ", thread.id) +
                    DescribeWait(turns, thread, scheduler.WaitOf(id)));
    if (thread.state != wire::ThreadSlot::State::kAsking || thread.context == 0) continue;
    const std::vector<std::string> stack = StackOf(thread);
    lines.insert(lines.end(), stack.begin(), stack.end());
  }
  return lines;
}

}  // namespace simverbs::server
