#include "libc/descriptors.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <map>
#include <optional>

#include "libc/cm_device.h"
#include "libc/netlink.h"
#include "libc/next.h"
#include "verbs/session.h"

namespace simverbs::preload {
namespace {

using Kind = SimulatedFile::Kind;

// Linux's own limit on a descriptor's number, by default.
constexpr int kMaxDescriptors = 1 << 20;

// By descriptor, so that any other needs no Session. Only the pages that are used take memory.
std::atomic<Kind> kinds[kMaxDescriptors];
std::atomic<int> highest_tracked = -1;

struct TrackedFile {
  SimulatedFile file;
  ino_t inode = 0;
  pid_t opener = 0;
};

// Use it under a Session. It is never destroyed, because exit handlers close descriptors.
std::map<int, TrackedFile>& TrackedFiles() {
  static auto& files = *new std::map<int, TrackedFile>;
  return files;
}

bool MayBeTracked(int fd) {
  return fd >= 0 && fd < kMaxDescriptors && !inside_simverbs &&
         kinds[fd].load(std::memory_order_relaxed) != Kind::kNone;
}

// All that we track are sockets. 0 for anything else.
ino_t InodeOf(int fd) {
  struct stat status {};
  return SIMVERBS_NEXT(fstat)(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// A CM channel ends with its last descriptor. A forked child closes only its own.
void Untrack(Session& session, int fd) {
  const auto removed = TrackedFiles().extract(fd);
  if (removed.empty()) return;
  kinds[fd] = Kind::kNone;
  const TrackedFile& gone = removed.mapped();
  const auto is_duplicate = [&](const auto& entry) { return entry.second.inode == gone.inode; };
  if (gone.file.kind == Kind::kCmDevice && gone.opener == getpid() &&
      std::ranges::none_of(TrackedFiles(), is_duplicate))
    session.Ask(channel::CloseCmChannel{channel::ChannelId{gone.file.number}});
}

void Track(Session& session, int fd, const TrackedFile& tracked) {
  Untrack(session, fd);
  TrackedFiles()[fd] = tracked;
  kinds[fd] = tracked.file.kind;
  highest_tracked = std::max<int>(highest_tracked, fd);
}

void BeforeClose(int fd) {
  if (!MayBeTracked(fd) || SharesParentsMemory()) return;
  Session session;
  Untrack(session, fd);
}

// Returns `copy`, which is the result of a call that duplicates `fd`.
int AfterDuplicate(int fd, int copy) {
  if (copy < 0 || copy == fd || copy >= kMaxDescriptors) return copy;
  if ((!MayBeTracked(fd) && !MayBeTracked(copy)) || SharesParentsMemory()) return copy;
  Session session;
  const auto original = TrackedFiles().find(fd);
  if (original != TrackedFiles().end()) {
    Track(session, copy, original->second);
  } else {
    Untrack(session, copy);
  }
  return copy;
}

bool IsOurSocket(int fd) {
  return fd >= 0 && fd == connection.socket && !inside_simverbs && !SharesParentsMemory();
}

void MakeWayFor(int fd) {
  if (!IsOurSocket(fd)) return;
  Session session;
  if (fd == connection.socket) session.MoveSocket();
}

int CloseRange(unsigned first, unsigned last, int flags) {
  const auto next = SIMVERBS_NEXT(close_range);
  if ((flags & CLOSE_RANGE_CLOEXEC) != 0) return next(first, last, flags);
  for (int64_t fd = first; fd <= std::min<int64_t>(last, highest_tracked); ++fd)
    BeforeClose(static_cast<int>(fd));
  const int socket = connection.socket;
  const auto ours = static_cast<unsigned>(socket);
  if (!IsOurSocket(socket) || ours < first || ours > last) return next(first, last, flags);
  if (ours > first && next(first, ours - 1, flags) != 0) return -1;
  return ours < last ? next(ours + 1, last, flags) : 0;
}

// librdmacm takes only the character device that it was told of.
template <typename Stat>
int ShowAsDevice(int fd, Stat* status, int result) {
  if (result != 0 || !FindFile(fd, Kind::kCmDevice)) return result;
  status->st_mode = S_IFCHR | 0666;
  status->st_rdev = channel::kCmDeviceNumber;
  return 0;
}

}  // namespace

std::optional<SimulatedFile> FindFile(int fd, Kind kind) {
  if (!MayBeTracked(fd) || kinds[fd] != kind) return std::nullopt;
  Session session;
  const auto found = TrackedFiles().find(fd);
  if (found == TrackedFiles().end()) return std::nullopt;
  if (found->second.inode == InodeOf(fd)) return found->second.file;
  if (!SharesParentsMemory()) Untrack(session, fd);
  return std::nullopt;
}

bool TrackFile(int fd, const SimulatedFile& file) {
  if (fd >= kMaxDescriptors) return false;
  Session session;
  const ino_t inode = InodeOf(fd);
  Track(session, fd, {file, inode, getpid()});
  for (auto& [other, tracked] : TrackedFiles()) {
    if (tracked.inode == inode) tracked.file = file;
  }
  return true;
}

}  // namespace simverbs::preload

namespace preload = simverbs::preload;
using FileKind = preload::SimulatedFile::Kind;

extern "C" {

ssize_t write(int fd, const void* data, size_t bytes) {
  if (const auto device = preload::FindFile(fd, FileKind::kCmDevice))
    return preload::WriteCmDevice(fd, *device, data, bytes);
  if (const auto netlink = preload::FindFile(fd, FileKind::kNetlink))
    return preload::SendToNetlink(fd, *netlink, data, bytes);
  return SIMVERBS_NEXT(write)(fd, data, bytes);
}

ssize_t writev(int fd, const iovec* parts, int count) {
  const auto netlink = preload::FindFile(fd, FileKind::kNetlink);
  if (!netlink || count < 0) return SIMVERBS_NEXT(writev)(fd, parts, count);
  return preload::SendToNetlink(fd, *netlink, {parts, static_cast<size_t>(count)});
}

int close(int fd) {
  if (preload::IsOurSocket(fd)) return preload::MinusOne(EBADF);
  preload::BeforeClose(fd);
  return SIMVERBS_NEXT(close)(fd);
}

int close_range(unsigned first, unsigned last, int flags) noexcept {
  return preload::CloseRange(first, last, flags);
}

void closefrom(int first) noexcept {
  if (preload::CloseRange(static_cast<unsigned>(first), ~0U, 0) != 0)
    SIMVERBS_NEXT(closefrom)(first);
}

int dup(int fd) noexcept { return preload::AfterDuplicate(fd, SIMVERBS_NEXT(dup)(fd)); }

int dup2(int fd, int copy) noexcept {
  preload::MakeWayFor(copy);
  return preload::AfterDuplicate(fd, SIMVERBS_NEXT(dup2)(fd, copy));
}

int dup3(int fd, int copy, int flags) noexcept {
  preload::MakeWayFor(copy);
  return preload::AfterDuplicate(fd, SIMVERBS_NEXT(dup3)(fd, copy, flags));
}

int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  // A shell would save a descriptor that seems to be open, and put it back after a redirection.
  if (preload::IsOurSocket(fd)) return preload::MinusOne(EBADF);
  const int result = SIMVERBS_NEXT(fcntl)(fd, command, argument);
  const bool duplicates = command == F_DUPFD || command == F_DUPFD_CLOEXEC;
  return duplicates ? preload::AfterDuplicate(fd, result) : result;
}

int fstat(int fd, struct stat* status) noexcept {
  return preload::ShowAsDevice(fd, status, SIMVERBS_NEXT(fstat)(fd, status));
}

int fstat64(int fd, struct stat64* status) noexcept {
  return preload::ShowAsDevice(fd, status, SIMVERBS_NEXT(fstat64)(fd, status));
}

// What a library calls that was built against a glibc older than 2.33.
int __fxstat(int /*version*/, int fd, struct stat* status) { return fstat(fd, status); }
int __fxstat64(int /*version*/, int fd, struct stat64* status) { return fstat64(fd, status); }

SIMVERBS_ALIAS(__write, write);
SIMVERBS_ALIAS(__close, close);
SIMVERBS_ALIAS(__dup2, dup2);
SIMVERBS_ALIAS(__fcntl, fcntl);
SIMVERBS_ALIAS(fcntl64, fcntl);

}  // extern "C"
