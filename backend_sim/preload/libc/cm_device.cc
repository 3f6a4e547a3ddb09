// Besides the device, this keeps a program that closes all of its descriptors from closing ours.
#include "libc/cm_device.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <string_view>

#include "libc/next.h"
#include "session.h"

namespace simverbs::preload {
namespace {

// Linux's own limit on a descriptor's number, by default.
constexpr int kMaxDescriptors = 1 << 20;

// By descriptor; 0 for one that is not the device. Only the pages that are used take memory.
std::atomic<wire::ChannelId> cm_channels[kMaxDescriptors];
// A child of vfork shares that table with its parent, but not its descriptors.
std::atomic<pid_t> cm_owner = 0;

// The kernel's header for the commands cannot be included beside librdmacm's.
bool WaitsForEvent(std::string_view command) {
  constexpr uint32_t kGetEvent = 12;
  uint32_t number = 0;
  command.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number == kGetEvent;
}

ssize_t WriteCmDevice(int fd, const void* command, size_t bytes) {
  constexpr size_t kLongestCommand = 4096;
  if (bytes > kLongestCommand) return MinusOne(EINVAL);
  const wire::WriteCm call{cm_channels[fd], {static_cast<const char*>(command), bytes}};
  const int error = TakeEvent(fd, [&](Session& session) {
    const auto answer = session.Ask(call);
    if (answer.error == 0 && answer.value.address != 0)
      std::ranges::copy(answer.value.response, reinterpret_cast<char*>(answer.value.address));
    return answer.error;
  });
  // Another thread closed it after this wait began. The kernel would let this one sleep on.
  if (error == EBADF && cm_channels[fd] != call.channel && WaitsForEvent(call.command))
    return pause();
  return error == 0 ? static_cast<ssize_t>(bytes) : MinusOne(error);
}

// The descriptor is about to be closed.
void ForgetDescriptor(int fd) {
  if (!IsCmDevice(fd)) return;
  if (cm_owner != getpid() && connection.socket >= 0) return;
  const wire::ChannelId channel = cm_channels[fd].exchange({});
  if (cm_owner != getpid()) return;
  Session session;
  session.Ask(wire::CloseCmChannel{channel});
}

bool IsOurSocket(int fd) { return fd >= 0 && fd == connection.socket && !inside_simverbs; }

int CloseRange(unsigned first, unsigned last, int flags) {
  const auto next = SIMVERBS_NEXT(close_range);
  if ((flags & CLOSE_RANGE_CLOEXEC) != 0) return next(first, last, flags);
  for (unsigned fd = first; cm_owner != 0 && fd <= last && fd < kMaxDescriptors; ++fd)
    ForgetDescriptor(static_cast<int>(fd));
  const int socket = connection.socket;
  const auto ours = static_cast<unsigned>(socket);
  if (socket < 0 || ours < first || ours > last) return next(first, last, flags);
  if (ours > first && next(first, ours - 1, flags) != 0) return -1;
  return ours < last ? next(ours + 1, last, flags) : 0;
}

// librdmacm takes only a character device.
template <typename Stat>
int ShowAsDevice(int fd, Stat* status, int result) {
  if (result == 0 && IsCmDevice(fd)) status->st_mode = S_IFCHR | 0666;
  return result;
}

}  // namespace

bool IsCmDevice(int fd) {
  return fd >= 0 && fd < kMaxDescriptors &&
         cm_channels[fd].load(std::memory_order_relaxed) != wire::ChannelId{} && !inside_simverbs;
}

int OpenCmDevice(int flags) {
  Session session;
  const auto opened = session.Ask(wire::OpenCmChannel{});
  if (opened.error != 0) return MinusOne(opened.error);
  if (opened.fd >= kMaxDescriptors) {
    close(opened.fd);
    session.Ask(wire::CloseCmChannel{opened.value});
    return MinusOne(EMFILE);
  }
  fcntl(opened.fd, F_SETFL, flags & O_NONBLOCK);
  cm_owner = getpid();
  cm_channels[opened.fd] = opened.value;
  return opened.fd;
}

}  // namespace simverbs::preload

using simverbs::preload::IsCmDevice;

extern "C" {

ssize_t write(int fd, const void* data, size_t bytes) {
  if (IsCmDevice(fd)) return simverbs::preload::WriteCmDevice(fd, data, bytes);
  return SIMVERBS_NEXT(write)(fd, data, bytes);
}

int close(int fd) {
  if (simverbs::preload::IsOurSocket(fd)) return simverbs::preload::MinusOne(EBADF);
  simverbs::preload::ForgetDescriptor(fd);
  return SIMVERBS_NEXT(close)(fd);
}

int close_range(unsigned first, unsigned last, int flags) noexcept {
  return simverbs::preload::CloseRange(first, last, flags);
}

void closefrom(int first) noexcept {
  if (simverbs::preload::CloseRange(static_cast<unsigned>(first), ~0U, 0) != 0)
    SIMVERBS_NEXT(closefrom)(first);
}

int fstat(int fd, struct stat* status) noexcept {
  return simverbs::preload::ShowAsDevice(fd, status, SIMVERBS_NEXT(fstat)(fd, status));
}

int fstat64(int fd, struct stat64* status) noexcept {
  return simverbs::preload::ShowAsDevice(fd, status, SIMVERBS_NEXT(fstat64)(fd, status));
}

// What a library calls that was built against a glibc older than 2.33.
int __fxstat(int /*version*/, int fd, struct stat* status) { return fstat(fd, status); }
int __fxstat64(int /*version*/, int fd, struct stat64* status) { return fstat64(fd, status); }

}  // extern "C"
