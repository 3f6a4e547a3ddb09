// Reads and writes, of files, pipes and sockets.
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <span>
#include <utility>

#include "chance.h"
#include "descriptors.h"
#include "identity.h"
#include "output.h"
#include "polls.h"
#include "sockets.h"
#include "tcp.h"

namespace simverbs::trap {
namespace {

enum class Direction { kIn, kOut };

// Any read or write, as the arguments of recvmsg or sendmsg.
struct Transfer {
  bool is_out() const { return direction == Direction::kOut; }
  int events() const { return is_out() ? POLLOUT : POLLIN; }
  std::span<iovec> parts() const { return {message.msg_iov, message.msg_iovlen}; }

  Direction direction;
  int fd;
  msghdr& message;
  int flags = 0;
};

// What is left of a list of buffers. The program's list is not changed.
class Remainder {
 public:
  explicit Remainder(std::span<iovec> parts) : parts_(parts) {}

  // False once nothing is left.
  bool Skip(size_t bytes) {
    for (skipped_ += bytes; !parts_.empty() && skipped_ >= parts_[0].iov_len;) {
      skipped_ -= parts_[0].iov_len;
      parts_ = parts_.subspan(1);
    }
    return !parts_.empty();
  }

  std::span<iovec> Next() {
    if (skipped_ == 0) return parts_;
    partial_ = {static_cast<char*>(parts_[0].iov_base) + skipped_, parts_[0].iov_len - skipped_};
    return {&partial_, 1};
  }

 private:
  std::span<iovec> parts_;
  size_t skipped_ = 0;
  iovec partial_{};
};

// `attempt` moves some of the buffers that it is given, without blocking. A call that blocks goes
// on until it has moved something, and with `wants_all` until it has moved everything.
long MoveBytes(const Call& call, const Transfer& transfer, bool wants_all, auto attempt) {
  Remainder remainder(transfer.parts());
  std::optional<Time> deadline;
  bool has_asked_fabric = false;
  long total = 0;
  while (true) {
    const long moved = attempt(remainder.Next());
    if (moved > 0) {
      total += moved;
      ThisThread().made_progress = true;
      if (wants_all && remainder.Skip(static_cast<size_t>(moved))) continue;
    }
    if (moved != -EAGAIN) return total != 0 ? total : moved;
    if (ThisThread().is_in_verb && !std::exchange(has_asked_fabric, true)) {
      Ask({RequestKind::kServeFabric});
      continue;
    }
    if ((transfer.flags & MSG_DONTWAIT) != 0 || IsNonBlocking(transfer.fd))
      return total != 0 ? total : -EAGAIN;
    if (!deadline) deadline = SocketDeadline(transfer.fd, transfer.is_out());
    const WaitEnd end = AwaitDescriptor(call, transfer.fd, transfer.events(), *deadline);
    if (end == WaitEnd::kLookAgain) continue;
    if (total != 0) return total;
    if (end == WaitEnd::kTimedOut) return -EAGAIN;
    return *deadline == kNever ? kInterrupted : -EINTR;
  }
}

long SendOnSocket(const Call& call, const Transfer& transfer) {
  msghdr message = transfer.message;
  SocketName destination(message.msg_name, message.msg_namelen);
  if (const long error = PrepareToSend(transfer.fd, destination)) return error;
  message.msg_name = destination.size != 0 ? destination.get() : nullptr;
  message.msg_namelen = destination.size;
  const long result = MoveBytes(call, transfer, true, [&](std::span<iovec> parts) {
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const long sent =
        Kernel(SYS_sendmsg, transfer.fd, &message, transfer.flags | MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) message.msg_controllen = 0;
    return sent;
  });
  if (result != -EPIPE) return result;
  if (IsFirstWriteAfterClose(transfer.fd)) {
    size_t bytes = 0;
    for (const iovec& part : transfer.parts()) bytes += part.iov_len;
    return static_cast<long>(bytes);
  }
  if ((transfer.flags & MSG_NOSIGNAL) == 0)
    Kernel(SYS_tgkill, ThisProcessSlot().real_id, ThisSlot().real_id, SIGPIPE);
  return result;
}

long ReceiveOnSocket(const Call& call, const Transfer& transfer) {
  msghdr& original = transfer.message;
  SocketName source;
  msghdr message{};
  const bool wants_all = (transfer.flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
                         SocketOption(transfer.fd, SO_TYPE) == SOCK_STREAM;
  const long result = MoveBytes(call, transfer, wants_all, [&](std::span<iovec> parts) {
    message = {source.get(),
               sizeof source.storage,
               parts.data(),
               parts.size(),
               original.msg_control,
               original.msg_controllen,
               0};
    return Kernel(SYS_recvmsg, transfer.fd, &message, transfer.flags | MSG_DONTWAIT);
  });
  if (result < 0) return result;
  original.msg_controllen = message.msg_controllen;
  original.msg_flags = message.msg_flags;
  source.size = message.msg_namelen;
  if (original.msg_name != nullptr) {
    MendSource(transfer.fd, source);
    source.CopyTo(original.msg_name, &original.msg_namelen);
  }
  return result;
}

long OnSocket(const Call& call, const Transfer& transfer) {
  return transfer.is_out() ? SendOnSocket(call, transfer) : ReceiveOnSocket(call, transfer);
}

// Whoever reads an inherited pipe may be slow, and virtual time stands still meanwhile.
long WriteInherited(const Call& call, int fd) {
  ThisSlot().writes_output = true;
  long result = call.Forward();
  for (pollfd entry{fd, POLLOUT, 0}; result == -EAGAIN; result = call.Forward())
    Kernel(SYS_poll, &entry, 1, -1);
  ThisSlot().writes_output = false;
  return result;
}

long ReadInput(const Call& call, int fd) {
  for (pollfd entry{fd, POLLIN, 0}; Kernel(SYS_poll, &entry, 1, 0) == 0;) {
    if (IsNonBlocking(fd)) return -EAGAIN;
    if (AwaitDescriptor(call, fd, POLLIN) == WaitEnd::kSignalled) return kInterrupted;
  }
  ReportEscape(wire::Escape::kInput, "");
  return call.Forward();
}

// /dev/null, /dev/zero, /dev/urandom and their like, which never block.
long OnMemoryDevice(const Call& call, const Transfer& transfer, dev_t device) {
  constexpr dev_t kRandom = 1 << 8 | 8;
  constexpr dev_t kUrandom = 1 << 8 | 9;
  const long result = call.Forward();
  if (transfer.is_out() || result <= 0 || (device != kRandom && device != kUrandom)) return result;
  auto left = static_cast<size_t>(result);
  for (const iovec& part : transfer.parts()) {
    const size_t bytes = std::min(part.iov_len, left);
    FillWithRandomBytes(part.iov_base, bytes);
    left -= bytes;
  }
  return result;
}

void MendIfSignals(const Transfer& transfer, long bytes) {
  if (!ThisProcess().has_signalfd || bytes < long{sizeof(signalfd_siginfo)}) return;
  std::array<char, 32> name{};
  Kernel(SYS_readlink, Text<64>("/proc/thread-self/fd/", transfer.fd).c_str(), name.data(),
         name.size() - 1);
  if (std::string_view(name.data()) != "anon_inode:[signalfd]") return;
  const iovec& first = transfer.parts()[0];
  const size_t count =
      std::min(first.iov_len, static_cast<size_t>(bytes)) / sizeof(signalfd_siginfo);
  for (signalfd_siginfo& info : std::span(static_cast<signalfd_siginfo*>(first.iov_base), count)) {
    info.ssi_pid = ShownId(static_cast<int>(info.ssi_pid));
    info.ssi_utime = info.ssi_stime = 0;
  }
}

long OnAnyFile(Call& call, const Transfer& transfer) {
  struct stat file {};
  if (const long error = Kernel(SYS_fstat, transfer.fd, &file)) return error;
  if (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode) || S_ISBLK(file.st_mode)) {
    const long result = call.Forward();
    if (!transfer.is_out() && result > 0) call.cost = Call::Cost::kFree;
    return result;
  }
  if (S_ISCHR(file.st_mode) && file.st_rdev >> 8 == 1)
    return OnMemoryDevice(call, transfer, file.st_rdev);
  if (const std::optional<int> stream = OutputStreamOf(file); stream && transfer.is_out())
    return WriteOutput(call, *stream, transfer.parts());
  if (IsInherited(file))
    return transfer.is_out() ? WriteInherited(call, transfer.fd) : ReadInput(call, transfer.fd);
  if (S_ISSOCK(file.st_mode)) return OnSocket(call, transfer);
  const long result = MoveBytes(call, transfer, transfer.is_out(), [&](std::span<iovec> parts) {
    return WithoutBlocking(transfer.fd, [&] {
      return Kernel(transfer.is_out() ? SYS_writev : SYS_readv, transfer.fd, parts.data(),
                    parts.size());
    });
  });
  if (!transfer.is_out()) MendIfSignals(transfer, result);
  return result;
}

long WithBuffer(Call& call, Direction direction) {
  iovec part{call.Get<void*>(1), call.Get<size_t>(2)};
  msghdr message{nullptr, 0, &part, 1, nullptr, 0, 0};
  return OnAnyFile(call, {direction, call.Get<int>(0), message});
}

long WithBuffers(Call& call, Direction direction) {
  msghdr message{nullptr, 0, call.Get<iovec*>(1), call.Get<unsigned>(2), nullptr, 0, 0};
  return OnAnyFile(call, {direction, call.Get<int>(0), message});
}

long WithAddress(const Call& call, Direction direction) {
  iovec part{call.Get<void*>(1), call.Get<size_t>(2)};
  msghdr message{call.Get<void*>(4), 0, &part, 1, nullptr, 0, 0};
  auto* size = direction == Direction::kIn ? call.Get<socklen_t*>(5) : nullptr;
  if (direction == Direction::kOut) message.msg_namelen = call.Get<socklen_t>(5);
  if (size != nullptr) message.msg_namelen = *size;
  const long result = OnSocket(call, {direction, call.Get<int>(0), message, call.Get<int>(3)});
  if (size != nullptr && result >= 0) *size = message.msg_namelen;
  return result;
}

long WithMessage(const Call& call, Direction direction) {
  auto* message = call.Get<msghdr*>(1);
  if (message == nullptr) return -EFAULT;
  return OnSocket(call, {direction, call.Get<int>(0), *message, call.Get<int>(2)});
}

long WithMessages(const Call& call, Direction direction) {
  int flags = call.Get<int>(3);
  long count = 0;
  for (mmsghdr& each : std::span(call.Get<mmsghdr*>(1), call.Get<unsigned>(2))) {
    const long moved =
        OnSocket(call, {direction, call.Get<int>(0), each.msg_hdr, flags & ~MSG_WAITFORONE});
    if (moved < 0) return count != 0 ? count : moved;
    each.msg_len = static_cast<unsigned>(moved);
    ++count;
    if ((flags & MSG_WAITFORONE) != 0) flags |= MSG_DONTWAIT;
  }
  return count;
}

// sendfile, splice and tee, which may move less than they are asked to.
long BetweenFiles(const Call& call, int in, int out, bool may_wait) {
  if (IsInherited(in)) return -EINVAL;
  if (IsInherited(out)) return WriteInherited(call, out);
  struct stat file {};
  Kernel(SYS_fstat, out, &file);
  const auto attempt = [&] {
    const long moved =
        WithoutBlocking(in, [&] { return WithoutBlocking(out, [&] { return call.Forward(); }); });
    if (const std::optional<int> stream = OutputStreamOf(file)) DrainOutput(call, *stream);
    return moved;
  };
  if (!may_wait || IsNonBlocking(in) || IsNonBlocking(out)) return attempt();
  return RetryUntilFree(call, -EAGAIN, attempt);
}

}  // namespace

Result PerformTransferCall(Call& call) {
  const auto may_wait = [&](size_t flags) {
    return (call.arguments[flags] & SPLICE_F_NONBLOCK) == 0;
  };
  switch (call.number) {
    case SYS_read: return WithBuffer(call, Direction::kIn);
    case SYS_write: return WithBuffer(call, Direction::kOut);
    case SYS_readv: return WithBuffers(call, Direction::kIn);
    case SYS_writev: return WithBuffers(call, Direction::kOut);
    case SYS_recvfrom: return WithAddress(call, Direction::kIn);
    case SYS_sendto: return WithAddress(call, Direction::kOut);
    case SYS_recvmsg: return WithMessage(call, Direction::kIn);
    case SYS_sendmsg: return WithMessage(call, Direction::kOut);
    case SYS_recvmmsg: return WithMessages(call, Direction::kIn);
    case SYS_sendmmsg: return WithMessages(call, Direction::kOut);
    case SYS_sendfile: return BetweenFiles(call, call.Get<int>(1), call.Get<int>(0), true);
    case SYS_splice: return BetweenFiles(call, call.Get<int>(0), call.Get<int>(2), may_wait(5));
    case SYS_tee: return BetweenFiles(call, call.Get<int>(0), call.Get<int>(1), may_wait(3));
    // A program may poll a file with it.
    case SYS_pread64: return call.Forward();
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
