#include "crashes/notes.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <span>

namespace simverbs::preload {
namespace {

// A handler can allocate nothing, so all that it needs is here.
std::array<char, PATH_MAX> note_path;
std::array<char, PATH_MAX> program_path;
std::array<char, 32> note_host;

struct Note {
  template <typename... Arguments>
  void Add(const char* format, Arguments... arguments) {
    const int added = std::snprintf(&text[size], text.size() - size, format, arguments...);
    if (added > 0 && size + static_cast<size_t>(added) + 1 < text.size())
      size += static_cast<size_t>(added);
  }

  std::span<char> text;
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

}  // namespace

bool NotesCrashes() {
  if (note_path[0] != '\0') return true;
  const char* path = std::getenv(wire::kCrashesVariable);
  if (path == nullptr) return false;
  const char* host = std::getenv(wire::kHostVariable);
  std::snprintf(note_host.data(), note_host.size(), "%s", host != nullptr ? host : "");
  [[maybe_unused]] const ssize_t size =
      readlink("/proc/self/exe", program_path.data(), program_path.size() - 1);
  std::snprintf(note_path.data(), note_path.size(), "%s", path);
  return true;
}

void NoteDeath(wire::DeathWitness witness, int signal, pid_t pid, std::span<const uintptr_t> stack,
               bool touched_gpu) {
  // A handler may be on a small stack. Only the first thread to die has the room for its frames.
  static std::array<char, 8192> long_text;
  static std::atomic_flag long_text_taken;
  std::array<char, 256> short_text;
  if (note_path[0] == '\0') return;
  if (!stack.empty() && long_text_taken.test_and_set()) stack = {};

  const int error = errno;
  Note note{stack.empty() ? std::span<char>(short_text) : long_text};
  note.Add("%c\t%d\t%d\t%.64s\t%s\t%d", static_cast<char>(witness), signal, pid,
           program_invocation_short_name, note_host.data(), touched_gpu ? 1 : 0);
  for (const uintptr_t address : stack) {
    note.address = address;
    dl_iterate_phdr(AddFrame, &note);
  }
  note.text[note.size++] = '\n';
  const int file = open(note_path.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  [[maybe_unused]] const ssize_t written = write(file, note.text.data(), note.size);
  close(file);
  errno = error;
}

}  // namespace simverbs::preload
