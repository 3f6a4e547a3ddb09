// Where wire::kCrashesVariable names a file, a process that a fault kills first adds a line to it,
// with its stack. A signal that has a handler, such as a sanitizer's, is left alone.
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "simverbs/wire/calls.h"

namespace simverbs::preload {
namespace {

// The handler can allocate nothing, so all that it needs is here.
std::array<char, PATH_MAX> note_path;
std::array<char, PATH_MAX> program_path;

struct Note {
  template <typename... Arguments>
  void Add(const char* format, Arguments... arguments) {
    const int added = std::snprintf(&text[size], text.size() - size, format, arguments...);
    if (added > 0 && size + static_cast<size_t>(added) + 1 < text.size())
      size += static_cast<size_t>(added);
  }

  std::array<char, 8192> text{};
  size_t size = 0;
  uintptr_t address = 0;  // The one that AddFrame is to look for.
};

int AddFrame(dl_phdr_info* info, size_t /*size*/, void* data) {
  auto& note = *static_cast<Note*>(data);
  const uintptr_t address = note.address - info->dlpi_addr;
  for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_memsz) continue;
    note.Add("\t%s\t%" PRIuPTR, *info->dlpi_name != '\0' ? info->dlpi_name : program_path.data(),
             address);
    return 1;
  }
  return 0;
}

void OnDeadlySignal(int number) {
  // The first two frames are this function and the kernel's way back from it.
  constexpr int kOwnFrames = 2;
  std::array<void*, 24> frames{};
  const int depth = backtrace(frames.data(), frames.size());
  const char* host = std::getenv(wire::kHostVariable);
  Note note;
  note.Add("%d\t%s\t%s", number, program_invocation_short_name, host != nullptr ? host : "");
  for (int i = kOwnFrames; i < depth; ++i) {
    // All but the innermost are return addresses, which lie just past their calls.
    note.address = reinterpret_cast<uintptr_t>(frames[i]) - (i == kOwnFrames ? 0 : 1);
    dl_iterate_phdr(AddFrame, &note);
  }
  note.text[note.size++] = '\n';
  const int file = open(note_path.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  [[maybe_unused]] const ssize_t written = write(file, note.text.data(), note.size);
  raise(number);
}

[[gnu::constructor]] void WatchForCrashes() {
  const char* path = std::getenv(wire::kCrashesVariable);
  if (path == nullptr) return;
  std::snprintf(note_path.data(), note_path.size(), "%s", path);
  if (readlink("/proc/self/exe", program_path.data(), program_path.size() - 1) < 0) return;
  // The first call loads the unwinder, which a handler must not do.
  void* frame = nullptr;
  backtrace(&frame, 1);

  struct sigaction ours {};
  ours.sa_handler = OnDeadlySignal;
  ours.sa_flags = SA_RESETHAND | SA_ONSTACK;
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    struct sigaction present {};
    if (sigaction(number, nullptr, &present) == 0 && present.sa_handler == SIG_DFL)
      sigaction(number, &ours, nullptr);
  }
}

}  // namespace
}  // namespace simverbs::preload
