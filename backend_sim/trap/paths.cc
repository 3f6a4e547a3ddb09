#include "paths.h"

#include <poll.h>

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <utility>

#include "descriptors.h"
#include "identity.h"
#include "names.h"
#include "polls.h"
#include "proc_files.h"

namespace simverbs::trap {
namespace {

// Takes `folder` off `path` if that is it, or lies below it.
bool TakeFolder(std::string_view& path, std::string_view folder) {
  std::string_view rest = path;
  if (!TakePrefix(rest, folder) || (!rest.empty() && rest[0] != '/')) return false;
  path = rest;
  return true;
}

bool IsAtOrBelowAny(std::string_view path, std::initializer_list<std::string_view> folders) {
  return std::ranges::any_of(folders,
                             [&](std::string_view each) { return TakeFolder(path, each); });
}

bool IsInOverlay(std::string_view path) {
  if (!IsAtOrBelowAny(path, {"/proc/cpuinfo", "/proc/loadavg", "/proc/meminfo", "/proc/stat",
                             "/proc/sys/kernel/random/boot_id", "/sys/bus/cpu", "/sys/bus/node",
                             "/sys/devices/system/cpu", "/sys/devices/system/node"}))
    return false;
  if (!std::exchange(ThisRun().has_machine_files, true)) Ask({RequestKind::kWriteMachineFiles});
  return true;
}

// Puts the real id in place of one that `rest` starts with.
void MoveId(std::string_view& rest, Path& buffer) {
  if (!rest.empty() && rest[0] >= '1' && rest[0] <= '9')
    buffer.Append(RealId(static_cast<int>(TakeNumber(rest))));
}

const char* Resolve(const char* path, std::string_view folder, Path& buffer) {
  if (path == nullptr || path[0] != '/') return path;
  std::string_view rest = path;
  if (IsInOverlay(rest)) return buffer.Assign(folder, wire::kOverlayFolder, rest).c_str();
  if (!TakePrefix(rest, "/proc/")) return path;

  // realpath turns the "self" of the stable name into an id.
  std::string_view inside = rest;
  TakeUntil(inside, '/');
  if (TakeFolder(inside, Text<16>("fd/", wire::kFolderFd).view()))
    return buffer.Assign(folder, inside).c_str();
  MoveId(rest, buffer.Assign("/proc/"));
  if (TakePrefix(rest, "self/task/")) {
    MoveId(rest, buffer.Append("self/task/"));
  } else if (TakePrefix(rest, "/task/")) {
    MoveId(rest, buffer.Append("/task/"));
  }
  return buffer.Append(rest).c_str();
}

// The reverse, for a path that the kernel has given. Returns its new size, which is no larger.
size_t MendPath(char* path, size_t size) {
  std::string_view rest(path, size);
  if (!TakeFolder(rest, turns->folder.data())) return size;
  Path& shown = ThisThread().paths[1];
  shown.Assign(TakeFolder(rest, wire::kOverlayFolder) ? "" : wire::kStableFolder);
  const std::string_view text = shown.Append(rest).view();
  std::copy_n(text.data(), std::min(size, text.size()), path);
  return std::min(size, text.size());
}

// The path is the argument at `index`, and the buffer and its size follow.
long ReadLink(const Call& call, std::string_view path, size_t index) {
  auto* out = call.Get<char*>(index + 1);
  const long size = call.Forward();
  if (size <= 0) return size;
  if (path != "/proc/self" && path != "/proc/thread-self")
    return static_cast<long>(MendPath(out, static_cast<size_t>(size)));
  Text<32> link(ThisProcessSlot().id);
  if (path != "/proc/self") link.Append("/task/", ThisSlot().id);
  const size_t kept = std::min(link.view().size(), call.Get<size_t>(index + 2));
  std::copy_n(link.c_str(), kept, out);
  return static_cast<long>(kept);
}

long GetWorkingFolder(const Call& call) {
  const long size = call.Forward();
  if (size <= 0) return size;
  auto* out = call.Get<char*>(0);
  const size_t length = MendPath(out, static_cast<size_t>(size - 1));
  out[length] = '\0';
  return static_cast<long>(length + 1);
}

// tee tells a pipe with no writer from an empty one, and takes nothing out.
bool HasHadAWriter(int fifo) {
  pollfd entry{fifo, POLLIN, 0};
  std::array<int, 2> ends{};
  if (Kernel(SYS_poll, &entry, 1, 0) != 0 || Kernel(SYS_pipe, ends.data()) != 0) return true;
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  return Kernel(SYS_tee, fifo, writer.get(), 1, SPLICE_F_NONBLOCK) != 0;
}

// The open of a FIFO waits for its other end. The flags are the argument at `index`.
long OpenFifo(Call& call, size_t index, Wait::Outside outside) {
  const int flags = call.Get<int>(index);
  call.Set(index, flags | O_NONBLOCK);
  const auto fd = static_cast<int>(RetryUntilFree(
      call, -ENXIO, [&] { return call.Forward(); }, outside));
  if (fd < 0) return fd;
  ThisThread().made_progress = true;
  if ((flags & O_ACCMODE) == O_RDONLY &&
      RetryUntilFree(
          call, 0, [&] { return HasHadAWriter(fd) ? 1 : 0; }, outside) == kInterrupted) {
    Kernel(SYS_close, fd);
    return kInterrupted;
  }
  Kernel(SYS_fcntl, fd, F_SETFL, flags);
  return fd;
}

// The folder from which the path at `index` starts, if it is relative.
int FolderOf(const Call& call, size_t index) {
  const bool has_folder = index != 0 && call.number != SYS_link && call.number != SYS_rename &&
                          call.number != SYS_symlink && call.number != SYS_inotify_add_watch;
  return has_folder ? call.Get<int>(index - 1) : AT_FDCWD;
}

// `mode` is that of the file before the open; or 0 if there was none.
void NoteCreation(NameGuard& name, std::string_view path, long result, int flags, mode_t mode) {
  const bool is_exclusive = (flags & O_EXCL) != 0;
  // Runs may share a log that they append to, or a file that they only lock.
  const bool overwrites =
      S_ISREG(mode) && (flags & O_ACCMODE) != O_RDONLY && (flags & O_APPEND) == 0;
  if (result == -EEXIST && name.is_temporary() && !name.is_claimed())
    ReportEscape(wire::Escape::kTakenName, path);
  if (result >= 0 && is_exclusive) name.ClaimAsNew();
  if (result >= 0 && !is_exclusive && (mode == 0 || overwrites)) name.Claim();
}

// For a call whose last path is a name that it makes. `first` and `last` are their arguments.
long MakeName(const Call& call, size_t first, size_t last) {
  // The old name is only waited for, since a lock on it might be in the way of the new one's.
  if (first != last)
    NameGuard(FolderOf(call, first), call.Get<const char*>(first), NameGuard::Use::kLook).Unlock();
  NameGuard name(FolderOf(call, last), call.Get<const char*>(last), NameGuard::Use::kCreate);
  const long result = call.Forward();
  if (result == 0 && first == last) name.ClaimAsNew();
  if (result == 0 && first != last) name.Claim();
  return result;
}

// `path` is as the program gave it. The real one is the argument at `index`, and the flags follow.
long OpenFile(Call& call, std::string_view path, size_t index) {
  // A pseudo-terminal passes bytes on from a kernel thread, whenever that runs.
  if (path == "/dev/ptmx") return -ENOSPC;
  const int flags = call.Get<int>(index + 1);
  if (const Result made = OpenProcFile(call.Get<const char*>(index), flags)) return *made;
  const int folder = FolderOf(call, index);
  const bool may_create = (flags & (O_CREAT | O_TRUNC)) != 0;
  NameGuard name(folder, call.Get<const char*>(index),
                 may_create ? NameGuard::Use::kCreate : NameGuard::Use::kLook);
  struct stat file {};
  const bool exists = Kernel(SYS_newfstatat, folder, call.arguments[index], &file, 0) == 0;
  if (S_ISFIFO(file.st_mode) && (flags & (O_NONBLOCK | O_PATH)) == 0 &&
      !StartsWith(path, "/dev/fd/") && !StartsWith(path, "/dev/std")) {
    name.Unlock();
    return OpenFifo(call, index + 1,
                    name.is_claimed() ? Wait::Outside::kUnlikely : Wait::Outside::kFifo);
  }

  const long fd = call.Forward();
  if (may_create) NoteCreation(name, path, fd, flags, exists ? file.st_mode : 0);
  const bool is_gpu =
      StartsWith(path, "/dev/nvidia") || IsAtOrBelowAny(path, {"/dev/kfd", "/dev/dri"});
  if (fd >= 0 && is_gpu && !S_ISDIR(file.st_mode)) ReportEscape(wire::Escape::kGpu, path);
  return fd;
}

long DescribeFile(Call& call, std::string_view path, size_t out_index) {
  // libc makes fstat in this way.
  if (path.empty()) call.cost = Call::Cost::kFree;
  const long result = call.Forward();
  if (result != 0) return result;
  if (call.number != SYS_statx) {
    MendFileTimes(*call.Get<struct stat*>(out_index));
    return 0;
  }
  auto& file = *call.Get<struct statx*>(out_index);
  for (statx_timestamp* time :
       {&file.stx_atime, &file.stx_btime, &file.stx_ctime, &file.stx_mtime}) {
    int64_t seconds = time->tv_sec;
    int64_t nanoseconds = time->tv_nsec;
    MendFileTime(seconds, nanoseconds);
    time->tv_sec = seconds;
    time->tv_nsec = static_cast<uint32_t>(nanoseconds);
  }
  return 0;
}

// Bit N is set if argument N is a path.
unsigned PathArgumentsOf(long number) {
  // clang-format off
  switch (number) {
    case SYS_access: case SYS_chdir: case SYS_chmod: case SYS_chown:
    case SYS_getxattr: case SYS_lchown: case SYS_lgetxattr: case SYS_listxattr: case SYS_llistxattr:
    case SYS_lremovexattr: case SYS_lsetxattr: case SYS_lstat: case SYS_mkdir: case SYS_mknod:
    case SYS_open: case SYS_readlink: case SYS_removexattr: case SYS_rmdir: case SYS_setxattr:
    case SYS_stat: case SYS_statfs: case SYS_truncate: case SYS_unlink: case SYS_utime:
    case SYS_utimes:
      return 0b0001;
    case SYS_faccessat: case SYS_faccessat2: case SYS_fchmodat: case SYS_fchownat:
    case SYS_futimesat: case SYS_inotify_add_watch: case SYS_mkdirat: case SYS_mknodat:
    case SYS_newfstatat: case SYS_openat: case SYS_openat2: case SYS_readlinkat: case SYS_statx:
    case SYS_symlink: case SYS_unlinkat: case SYS_utimensat:
      return 0b0010;
    case SYS_link: case SYS_rename: return 0b0011;
    case SYS_symlinkat: return 0b0100;
    case SYS_linkat: case SYS_renameat: case SYS_renameat2: return 0b1010;
    default: return 0;
  }
  // clang-format on
}

}  // namespace

const char* RealPath(const char* path, Path& buffer) {
  return Resolve(path, turns->folder.data(), buffer);
}

std::string_view ShortRealPath(const char* path, Path& buffer) {
  return Resolve(path, kShortFolder, buffer);
}

Result PerformPathCall(Call& call) {
  if (call.number == SYS_getcwd) return GetWorkingFolder(call);
  if (call.number == SYS_creat) {
    call.number = SYS_open;
    call.arguments = {call.arguments[0], O_CREAT | O_WRONLY | O_TRUNC, call.arguments[1]};
  }
  const unsigned paths = PathArgumentsOf(call.number);
  if (paths == 0) return std::nullopt;
  const auto index = static_cast<size_t>(std::countr_zero(paths));
  const std::string_view path = call.arguments[index] != 0 ? call.Get<const char*>(index) : "";
  Path* buffer = ThisThread().paths.data();
  for (size_t i = index; paths >> i != 0; ++i) {
    if ((paths >> i & 1) != 0) call.Set(i, RealPath(call.Get<const char*>(i), *buffer++));
  }
  switch (call.number) {
    case SYS_open:
    case SYS_openat: return OpenFile(call, path, index);
    case SYS_link:
    case SYS_linkat:
    case SYS_mkdir:
    case SYS_mkdirat:
    case SYS_mknod:
    case SYS_mknodat:
    case SYS_rename:
    case SYS_renameat:
    case SYS_renameat2:
    case SYS_symlink:
    case SYS_symlinkat:
      return MakeName(call, index, static_cast<size_t>(std::bit_width(paths)) - 1);
    default: break;
  }
  const NameGuard name(FolderOf(call, index), call.Get<const char*>(index), NameGuard::Use::kLook);
  switch (call.number) {
    case SYS_readlink:
    case SYS_readlinkat: return ReadLink(call, path, index);
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_stat: return DescribeFile(call, path, index + 1);
    case SYS_statx: return DescribeFile(call, path, 4);
    default: return call.Forward();
  }
}

}  // namespace simverbs::trap
