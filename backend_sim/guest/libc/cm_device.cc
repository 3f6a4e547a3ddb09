#include "libc/cm_device.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string_view>

#include "verbs/session.h"

namespace simverbs::preload {
namespace {

// The kernel's header for the commands cannot be included beside librdmacm's.
bool WaitsForEvent(std::string_view command) {
  constexpr uint32_t kGetEvent = 12;
  uint32_t number = 0;
  command.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number == kGetEvent;
}

}  // namespace

int OpenCmDevice(int flags) {
  const auto opened = Session().Ask(channel::OpenCmChannel{});
  if (opened.error != 0) return MinusOne(opened.error);
  if (!TrackFile(opened.fd,
                 {SimulatedFile::Kind::kCmDevice, static_cast<uint32_t>(opened.value)})) {
    close(opened.fd);
    Session().Ask(channel::CloseCmChannel{opened.value});
    return MinusOne(EMFILE);
  }
  fcntl(opened.fd, F_SETFL, flags & O_NONBLOCK);
  return opened.fd;
}

ssize_t WriteCmDevice(int fd, const SimulatedFile& device, const void* command, size_t bytes) {
  constexpr size_t kLongestCommand = 4096;
  if (bytes > kLongestCommand) return MinusOne(EINVAL);
  const channel::WriteCm call{channel::ChannelId{device.number},
                              {static_cast<const char*>(command), bytes}};
  const int error = TakeEvent(fd, [&](Session& session) {
    const auto answer = session.Ask(call);
    if (answer.error == 0 && answer.value.address != 0)
      std::ranges::copy(answer.value.response, reinterpret_cast<char*>(answer.value.address));
    return answer.error;
  });
  if (error == 0) return static_cast<ssize_t>(bytes);
  if (error == EBADF && WaitsForEvent(call.command)) {
    // Another thread may have closed it after this wait began. The kernel would let this one sleep.
    const std::optional<SimulatedFile> now = FindFile(fd, SimulatedFile::Kind::kCmDevice);
    if (!now || now->number != device.number) return pause();
  }
  return MinusOne(error);
}

}  // namespace simverbs::preload
