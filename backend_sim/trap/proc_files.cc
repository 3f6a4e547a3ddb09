#include "proc_files.h"

#include <dirent.h>
#include <sys/mman.h>

#include <algorithm>
#include <initializer_list>

#include "clocks.h"
#include "identity.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

using Line = Text<512>;

// `write_lines` calls its argument with each line.
long MakeFile(int flags, auto write_lines) {
  const long fd = Kernel(SYS_memfd_create, "proc", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
  write_lines([&](Line line) {
    line.Append("\n");
    Kernel(SYS_write, fd, line.c_str(), line.view().size());
  });
  Kernel(SYS_lseek, fd, 0, SEEK_SET);
  return fd;
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

int TakeId(std::string_view& text) { return static_cast<int>(TakeNumber(text)); }

// "12 (name) S 1 12 12 ...". What follows the ids is usage, and shows as zeros.
Line MendStat(std::string_view line) {
  constexpr int kFieldsAfterGroup = 47;
  Line out(ShownId(TakeId(line)));
  const size_t name_end = line.rfind(')') + 1;
  out.Append(std::string_view(line.data(), name_end));
  line.remove_prefix(std::min(name_end + 1, line.size()));
  out.Append(TakeUntil(line, ' ') == "Z" ? " Z " : " S ");
  out.Append(ShownId(TakeId(line)), " ");
  out.Append(ShownGroup(TakeId(line)));
  for (int i = 0; i < kFieldsAfterGroup; ++i) out.Append(" 0");
  return out;
}

// Nothing for a line that is left out.
std::optional<Line> MendStatus(std::string_view line) {
  const Line whole(line);
  const std::string_view key = TakeUntil(line, ':');
  if (IsOneOf(key, {"Tgid", "Pid", "PPid"})) return Line(key, ":\t", ShownId(TakeId(line)));
  if (key == "State")
    return Line(StartsWith(line, "\tZ") ? "State:\tZ (zombie)" : "State:\tS (sleeping)");
  if (key == "TracerPid") return Line("TracerPid:\t0");
  if (StartsWith(key, "Vm") || StartsWith(key, "Rss")) return Line(key, ":\t1024 kB");
  static_assert(wire::kProcessors == 4);
  if (key == "Cpus_allowed") return Line("Cpus_allowed:\tf");
  if (key == "Cpus_allowed_list") return Line("Cpus_allowed_list:\t0-3");
  if (key == "Mems_allowed") return Line("Mems_allowed:\t00000000,00000001");
  if (key == "Mems_allowed_list") return Line("Mems_allowed_list:\t0");
  if (IsOneOf(key, {"Name", "Umask", "Uid", "Gid", "Groups", "Threads"}) || StartsWith(key, "Cap"))
    return whole;
  return std::nullopt;
}

Line NewUuid() {
  Line uuid;
  for (const char place : std::string_view("xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx")) {
    const char* letter = place == 'x' ? &"0123456789abcdef"[ThisThread().random.Below(16)] : &place;
    uuid.Append(std::string_view(letter, 1));
  }
  return uuid;
}

// A folder in the run's own, with a link for each thread under the id that programs know.
long ListThreads(const char* real_path, int flags) {
  const Descriptor real(Kernel(SYS_open, real_path, O_RDONLY | O_DIRECTORY));
  if (real.get() < 0) return real.get();
  const Text<32> name("threads", ThisRun().names_made++);
  Kernel(SYS_mkdirat, wire::kFolderFd, name.c_str(), 0700);
  const long folder = Kernel(SYS_openat, wire::kFolderFd, name.c_str(), flags);
  alignas(dirent64) std::array<char, 1024> entries;
  for (long size = 0; (size = Kernel(SYS_getdents64, real.get(), &entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry.d_reclen;
      std::string_view id = entry.d_name;
      if (id[0] == '.') continue;
      const Text<64> target("/proc/", id);
      Kernel(SYS_symlinkat, target.c_str(), folder, Text<16>(ShownId(TakeId(id))).c_str());
    }
  }
  return folder;
}

}  // namespace

Result OpenProcFile(const char* real_path, int flags) {
  std::string_view path = real_path != nullptr ? real_path : "";
  if (!TakePrefix(path, "/proc/") || (flags & O_ACCMODE) != O_RDONLY) return std::nullopt;
  const auto one_line = [&](const Line& line) {
    return MakeFile(flags, [&](auto put) { put(line); });
  };
  if (path == "sys/kernel/random/uuid") return one_line(NewUuid());
  if (path == "uptime")
    return one_line(Line(ToTimespec(wire::kUptimeAtStart + Now()).tv_sec, ".00 0.00"));

  const std::string_view owner = TakeUntil(path, '/');
  const bool is_of_a_process = IsOneOf(owner, {"self", "thread-self"}) ||
                               (!owner.empty() && owner[0] >= '1' && owner[0] <= '9');
  if (!is_of_a_process) return std::nullopt;
  if (path == "task" || path == "task/") return ListThreads(real_path, flags);
  if (TakePrefix(path, "task/")) TakeUntil(path, '/');
  if (!IsOneOf(path, {"stat", "statm", "status"}) || Kernel(SYS_access, real_path, R_OK) != 0)
    return std::nullopt;
  if (path == "statm") return one_line(Line("256 256 256 1 0 256 0"));
  return MakeFile(flags, [&](auto put) {
    ForEachLine(real_path, [&](std::string_view line) {
      const std::optional<Line> mended = path == "stat" ? MendStat(line) : MendStatus(line);
      if (mended) put(*mended);
      return true;
    });
  });
}

}  // namespace simverbs::trap
