#include "deterministic/stacks.h"

#include <elfutils/libdwfl.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include "real_processes.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"

namespace simverbs::server {
namespace {

// Walks a thread's stack from the registers that its signal frame holds, so it needs no ptrace.
class StackWalker {
 public:
  explicit StackWalker(const channel::ThreadSlot& thread) : thread_(thread) {
    if (thread.state != channel::ThreadSlot::State::kAsking || thread.context == 0) return;
    // A program may have overwritten the id, and we read no other process's memory.
    if (!IsOurDescendant(thread.real_id)) return;
    dwfl_linux_proc_report(session_.get(), thread.real_id);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (dwfl_attach_state(session_.get(), nullptr, thread.real_id, &kThreadCallbacks, this))
      dwfl_getthread_frames(session_.get(), thread.real_id, Visit, this);
  }

  const std::vector<channel::NameSite::Frame>& frames() const { return frames_; }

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
    const channel::ThreadSlot& slot = static_cast<StackWalker*>(self)->thread_;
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

  const channel::ThreadSlot& thread_;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kFileCallbacks), dwfl_end};
  std::vector<channel::NameSite::Frame> frames_;
};

// "write", for glibc's "__GI___libc_write". Empty for a function of our own.
std::string PublicName(std::string_view function) {
  if (function.starts_with("simverbs") || function.find(" simverbs::") != std::string::npos)
    return "";
  for (const std::string_view prefix : {"__GI_", "___", "__", "libc_", "new_"}) {
    if (function.starts_with(prefix)) function.remove_prefix(prefix.size());
  }
  return std::string(function.substr(0, function.find('(')));
}

}  // namespace

channel::CallStack FramesOf(const channel::ThreadSlot& thread) {
  return StackWalker(thread).frames();
}

channel::NameSite SiteOf(const channel::ThreadSlot& thread) {
  channel::NameSite site;
  const StackWalker walker(thread);
  for (const channel::NameSite::Frame& frame : walker.frames()) {
    if (IsProgramsOwn(frame) && site.frames.size() < channel::NameSite::kMostFrames)
      site.frames.push_back(frame);
  }
  return site;
}

// Of our own frames, only the function that the program called is of interest.
std::vector<std::string> StackOf(const channel::ThreadSlot& thread) {
  constexpr size_t kMostLines = 12;
  std::vector<std::string> lines;
  const StackWalker walker(thread);
  for (const channel::NameSite::Frame& frame : walker.frames()) {
    const SourcePlace place = Locate(frame);
    if (place.function.starts_with("__libc_start") || place.function == "start_thread") break;
    if (place.offset.starts_with("libsimverbs_")) {
      lines.clear();
      // A verb that is called through a table, as ibv_poll_cq is, has no public function here.
      if (!PublicName(place.function).empty()) lines = {"  " + EscapeBytes(place.function)};
    } else if (lines.size() < kMostLines) {
      lines.push_back("  " +
                      EscapeBytes(place.name() + (place.line.empty() ? "" : " at " + place.line)));
    }
    if (place.function == "main") break;
  }
  return lines;
}

ThreadPlace PlaceOf(const channel::ThreadSlot& thread) {
  constexpr int kMostCallers = 3;
  ThreadPlace result;
  int callers = 0;
  const StackWalker walker(thread);
  for (const channel::NameSite::Frame& frame : walker.frames()) {
    if (callers != 0 && !IsProgramsOwn(frame)) continue;
    const SourcePlace place = Locate(frame);
    if (!IsProgramsOwn(frame) || place.is_from_a_header()) {
      if (callers == 0) result.call = EscapeBytes(PublicName(place.function));
      continue;
    }
    result.callers += (callers == 0 ? " in " : ", from ") +
                      EscapeBytes(place.name() + (place.line.empty() ? "" : " at " + place.line));
    if (++callers == kMostCallers || place.function == "main") break;
  }
  if (callers == 0 && !walker.frames().empty()) result.callers = " in a library";
  return result;
}

std::string FunctionOf(const channel::ThreadSlot& thread) {
  const StackWalker walker(thread);
  for (const channel::NameSite::Frame& frame : walker.frames()) {
    if (!IsProgramsOwn(frame)) continue;
    const SourcePlace place = Locate(frame);
    if (!place.is_from_a_header()) return EscapeBytes(place.function);
  }
  return "";
}

}  // namespace simverbs::server
