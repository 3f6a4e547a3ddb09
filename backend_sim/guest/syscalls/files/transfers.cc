// Reads and writes, of every kind of file.
#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "syscalls/files/file_times.h"
#include "syscalls/files/open_files.h"
#include "syscalls/files/output.h"
#include "syscalls/files/proc_files.h"
#include "syscalls/handlers.h"
#include "syscalls/machine/random.h"
#include "syscalls/processes/identity.h"
#include "syscalls/sockets/sockets.h"
#include "syscalls/waits/polls.h"

namespace simverbs::trap {
namespace {

using Source = OpenFile::Kind;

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
    // A datagram socket that is shut for reading says so only to a call that blocks.
    if (pollfd entry{transfer.fd, POLLRDHUP, 0};
        !transfer.is_out && Kernel(SYS_poll, &entry, 1, 0) > 0 && (entry.revents & POLLRDHUP) != 0)
      return total;
    const bool is_first_sleep_of_a_read = !deadline && !transfer.is_out && !ThisThread().is_in_verb;
    if (!deadline) deadline = SocketDeadline(transfer.fd, transfer.is_out);
    const WaitEnd end =
        AwaitDescriptor(call, transfer.fd, transfer.is_out ? POLLOUT : POLLIN, *deadline,
                        is_first_sleep_of_a_read ? Wait::Call::kRead : Wait::Call::kNone);
    if (const long error = ErrorAfter(end, *deadline)) return total != 0 ? total : error;
  }
}

long SendOnSocket(const Call& call, const Transfer& transfer) {
  msghdr message = transfer.message;
  SocketName to;
  if (message.msg_name != nullptr) {
    if (const long error = to.CopyFrom(message.msg_name, static_cast<int>(message.msg_namelen)))
      return error;
  }
  alignas(cmsghdr) std::array<char, 2048> control;
  if (message.msg_controllen != 0 && message.msg_controllen <= control.size() &&
      IsReadable(reinterpret_cast<uintptr_t>(message.msg_control), message.msg_controllen)) {
    message.msg_control = std::memcpy(control.data(), message.msg_control, message.msg_controllen);
    TranslateControlData(message, true);
  }
  bool has_sent = false;
  return MoveBytes(call, transfer, true, [&](std::span<iovec> parts) {
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const long sent = TryEachMeaning(to, [&](SocketName& name) {
      if (message.msg_name != nullptr) {
        message.msg_name = &name.storage;
        message.msg_namelen = name.size;
      }
      return Kernel(SYS_sendmsg, transfer.fd, &message,
                    transfer.flags | MSG_DONTWAIT | (has_sent ? MSG_NOSIGNAL : 0));
    });
    has_sent |= sent > 0;
    if (has_sent) message.msg_controllen = 0;
    return sent;
  });
}

long ReceiveOnSocket(const Call& call, const Transfer& transfer) {
  msghdr& original = transfer.message;
  SocketName source;
  msghdr message{};
  const bool wants_all = (transfer.flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
                         SocketOption(transfer.fd, SO_TYPE) == SOCK_STREAM;
  const long result = MoveBytes(call, transfer, wants_all, [&](std::span<iovec> parts) {
    msghdr attempt{&source.storage,
                   sizeof source.storage,
                   parts.data(),
                   parts.size(),
                   original.msg_control,
                   original.msg_controllen,
                   0};
    const long got = Kernel(SYS_recvmsg, transfer.fd, &attempt, transfer.flags | MSG_DONTWAIT);
    if (got > 0 || (got == 0 && message.msg_iov == nullptr)) message = attempt;
    return got;
  });
  if (result < 0) return result;
  if ((message.msg_flags & MSG_CTRUNC) != 0 && turns->files.ids_used != 0) NoteCloses();
  original.msg_controllen = message.msg_controllen;
  original.msg_flags = message.msg_flags;
  TranslateControlData(original, false);
  if (original.msg_name == nullptr) return result;
  source.size = message.msg_namelen;
  ToShownUnixName(source);
  const long error = source.CopyTo(original.msg_name, &original.msg_namelen);
  return error != 0 ? error : result;
}

long ReadInherited(const Call& call, int fd) {
  for (pollfd entry{fd, POLLIN, 0}; Kernel(SYS_poll, &entry, 1, 0) == 0;) {
    if (IsNonBlocking(fd)) return -EAGAIN;
    if (AwaitDescriptor(call, fd, POLLIN) == WaitEnd::kSignalled) return kInterrupted;
  }
  ReportEscape(channel::Escape::kInput, "");
  return call.Forward();
}

long OnRandomDevice(const Call& call, const Transfer& transfer) {
  const long result = call.Forward();
  size_t left = transfer.is_out || result < 0 ? 0 : static_cast<size_t>(result);
  for (const iovec& part : transfer.parts()) {
    const size_t bytes = std::min(part.iov_len, left);
    FillWithRandomBytes(part.iov_base, bytes);
    left -= bytes;
  }
  return result;
}

long OnRegularFile(Call& call, const Transfer& transfer) {
  const long result = call.Forward();
  if (result > 0 && transfer.is_out) NoteFileChange(transfer.fd);
  // A program may poll a file with pread.
  if (result > 0 && !transfer.is_out && call.number != SYS_pread64) call.cost = Cost::kFree;
  return result;
}

long OnProcFile(Call& call, const Transfer& transfer, bool has_offset) {
  const long offset = has_offset ? call.arguments[3] : Kernel(SYS_lseek, transfer.fd, 0, SEEK_CUR);
  if (const long error = offset == 0 && !transfer.is_out ? RefreshProcFile(transfer.fd) : 0)
    return error;
  return OnRegularFile(call, transfer);
}

long OnStream(const Call& call, const Transfer& transfer) {
  const bool has_one_buffer = call.number == SYS_read || call.number == SYS_write;
  return MoveBytes(call, transfer, transfer.is_out, [&](std::span<iovec> parts) {
    return WithoutBlocking(transfer.fd, [&] {
      if (has_one_buffer)
        return Kernel(call.number, transfer.fd, parts[0].iov_base, parts[0].iov_len);
      return Kernel(transfer.is_out ? SYS_writev : SYS_readv, transfer.fd, parts.data(),
                    parts.size());
    });
  });
}

long OnSignalfd(const Call& call, const Transfer& transfer) {
  const long bytes = OnStream(call, transfer);
  if (bytes <= 0) return bytes;
  const iovec& first = transfer.parts()[0];
  const size_t count =
      std::min(first.iov_len, static_cast<size_t>(bytes)) / sizeof(signalfd_siginfo);
  for (signalfd_siginfo& info : std::span(static_cast<signalfd_siginfo*>(first.iov_base), count)) {
    info.ssi_pid = ShownId(static_cast<int>(info.ssi_pid));
    info.ssi_utime = info.ssi_stime = 0;
    const bool has_no_timer = static_cast<int>(info.ssi_tid) == Timer::kNoId;
    info.ssi_code = ShownSignalCode(info.ssi_code, has_no_timer, info.ssi_band);
    if (info.ssi_code == SI_KERNEL) info.ssi_tid = info.ssi_overrun = 0;
  }
  return bytes;
}

// With `has_offset`, the kernel refuses any file that could make the call wait.
long OnAnyFile(Call& call, const Transfer& transfer, bool has_offset) {
  const OpenFile file = FileOf(transfer.fd);
  if (file.kind == Source::kRegular) return OnRegularFile(call, transfer);
  if (file.kind == Source::kProcFile) return OnProcFile(call, transfer, has_offset);
  if (file.kind == Source::kRandom) return OnRandomDevice(call, transfer);
  if (has_offset) return call.Forward();
  switch (file.kind) {
    case Source::kOutput:
      return transfer.is_out ? WriteOutput(call, static_cast<int>(file.id), transfer.parts())
                             : -EBADF;
    case Source::kInherited:
      return transfer.is_out ? WriteInherited(call, transfer.fd) : ReadInherited(call, transfer.fd);
    case Source::kModelled: return TransferModelled(call, file.id, transfer);
    case Source::kSocket:
      if (!transfer.is_out && BytesIn(transfer.parts()) == 0) return 0;
      return TransferOnRealSocket(call, transfer);
    case Source::kSignals: return OnSignalfd(call, transfer);
    case Source::kStream: return OnStream(call, transfer);
    default: return call.Forward();
  }
}

bool CanRead(const iovec* parts, size_t count) {
  return count <= UIO_MAXIOV &&
         IsReadable(reinterpret_cast<uintptr_t>(parts), count * sizeof(iovec));
}

long WithMessage(const Call& call, bool is_out, msghdr& message, int flags) {
  if (message.msg_iovlen > UIO_MAXIOV) return -EMSGSIZE;
  if (!CanRead(message.msg_iov, message.msg_iovlen)) return -EFAULT;
  return TransferOnSocket(call, {is_out, call.Get<int>(0), message, flags});
}

}  // namespace

long TransferOnRealSocket(const Call& call, const Transfer& transfer) {
  return transfer.is_out ? SendOnSocket(call, transfer) : ReceiveOnSocket(call, transfer);
}

long TransferOnSocket(const Call& call, const Transfer& transfer) {
  const OpenFile file = FileOf(transfer.fd);
  if (file.kind == Source::kModelled) return TransferModelled(call, file.id, transfer);
  return TransferOnRealSocket(call, transfer);
}

long sys::ReadOrWrite(Call& call) {
  const bool is_out = call.number == SYS_write || call.number == SYS_pwrite64;
  const bool has_offset = call.number == SYS_pread64 || call.number == SYS_pwrite64;
  iovec part{call.Get<void*>(1), call.Get<size_t>(2)};
  msghdr message{nullptr, 0, &part, 1, nullptr, 0, 0};
  return OnAnyFile(call, {is_out, call.Get<int>(0), message, 0, true}, has_offset);
}

long sys::ReadOrWriteVector(Call& call) {
  const bool is_out =
      call.number == SYS_writev || call.number == SYS_pwritev || call.number == SYS_pwritev2;
  const bool has_flags = call.number == SYS_preadv2 || call.number == SYS_pwritev2;
  const bool has_offset = call.number == SYS_preadv || call.number == SYS_pwritev ||
                          (has_flags && call.arguments[3] != -1);
  msghdr message{nullptr, 0, call.Get<iovec*>(1), call.Get<unsigned>(2), nullptr, 0, 0};
  // The kernel refuses a bad list at once, and does nothing for an empty one.
  if (!CanRead(message.msg_iov, message.msg_iovlen) ||
      BytesIn({message.msg_iov, message.msg_iovlen}) == 0)
    return call.Forward();
  const int flags = has_flags && (call.arguments[5] & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0;
  return OnAnyFile(call, {is_out, call.Get<int>(0), message, flags, true}, has_offset);
}

long sys::SendTo(Call& call) {
  iovec part{call.Get<void*>(1), call.Get<size_t>(2)};
  msghdr message{call.Get<void*>(4), call.Get<socklen_t>(5), &part, 1, nullptr, 0, 0};
  return TransferOnSocket(call, {true, call.Get<int>(0), message, call.Get<int>(3)});
}

long sys::ReceiveFrom(Call& call) {
  iovec part{call.Get<void*>(1), call.Get<size_t>(2)};
  auto* size = call.arguments[4] != 0 ? call.Get<socklen_t*>(5) : nullptr;
  msghdr message{call.Get<void*>(4), size != nullptr ? *size : 0, &part, 1, nullptr, 0, 0};
  const long result = TransferOnSocket(call, {false, call.Get<int>(0), message, call.Get<int>(3)});
  if (size != nullptr && result >= 0) *size = message.msg_namelen;
  return result;
}

long sys::TransferMessage(Call& call) {
  return WithMessage(call, call.number == SYS_sendmsg, *call.Get<msghdr*>(1), call.Get<int>(2));
}

long sys::TransferMessages(Call& call) {
  int flags = call.Get<int>(3);
  long count = 0;
  for (mmsghdr& each :
       std::span(call.Get<mmsghdr*>(1), std::min<unsigned>(call.Get<unsigned>(2), UIO_MAXIOV))) {
    const long moved = IsWritable(&each) ? WithMessage(call, call.number == SYS_sendmmsg,
                                                       each.msg_hdr, flags & ~MSG_WAITFORONE)
                                         : -EFAULT;
    if (moved < 0) return count != 0 ? count : moved;
    each.msg_len = static_cast<unsigned>(moved);
    ++count;
    if ((flags & MSG_WAITFORONE) != 0) flags |= MSG_DONTWAIT;
  }
  return count;
}

}  // namespace simverbs::trap
