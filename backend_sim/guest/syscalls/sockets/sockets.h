// What the calls on sockets share. TCP, UDP and netlink are modelled, and ip_sockets.cc passes
// their calls to simverbs-run. Unix sockets are the kernel's, and unix_sockets.cc keeps them
// private to the run.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <span>
#include <string_view>

#include "syscalls/call.h"
#include "turns/state.h"

namespace simverbs::trap {

// A socket's address, of any family.
struct SocketName {
  // These two return an error. CopyTo gives the address back as the kernel does.
  long CopyFrom(const void* address, int bytes);
  long CopyTo(void* address, socklen_t* room) const;

  int family() const { return size >= sizeof(sa_family_t) ? storage.ss_family : AF_UNSPEC; }
  // For a call that takes a descriptor and an address, such as bind.
  long PassTo(long call, int fd) const { return Kernel(call, fd, &storage, size); }

  sockaddr_storage storage{};
  socklen_t size = 0;
};

// Any read or write, as the arguments of recvmsg or sendmsg. The list of buffers can be read.
struct Transfer {
  std::span<iovec> parts() const { return {message.msg_iov, message.msg_iovlen}; }

  bool is_out;
  int fd;
  msghdr& message;
  int flags = 0;
  bool is_read_or_write = false;  // It is read or write, and not a call for sockets alone.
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

inline size_t BytesIn(std::span<const iovec> parts) {
  size_t bytes = 0;
  for (const iovec& part : parts) bytes += part.iov_len;
  return bytes;
}

// sockets.cc
int SocketOption(int fd, int option);
// When a call on a real file that starts now runs out of its SO_SNDTIMEO or SO_RCVTIMEO.
Time SocketDeadline(int fd, bool is_out);
// The escape of a real socket whose peer is not of the run.
void ReportOutsideSocket(int fd, std::string_view name);
// Raises SIGPIPE for EPIPE, unless `flags` forbid that. Returns `result`.
long SignalIfBroken(long result, int flags);

// transfers.cc
long TransferOnSocket(const Call& call, const Transfer& transfer);
long TransferOnRealSocket(const Call& call, const Transfer& transfer);

// ip_sockets.cc
long ConnectModelled(const Call& call, channel::FileId file, const SocketName& peer);
long AcceptModelled(const Call& call, channel::FileId file, int flags, SocketName& peer);
long TransferModelled(const Call& call, channel::FileId file, const Transfer& transfer);

// unix_sockets.cc. Those that translate a name leave any other family alone.
// An abstract name may be that of a socket on several hosts. Meaning 0 is the process's own host.
uint32_t CountMeanings(const SocketName& name);
long ToRealUnixName(SocketName& name, uint32_t meaning);
// Calls `use` with each real name that `given` may mean, until one is not refused.
long TryEachMeaning(const SocketName& given, const auto& use) {
  long result = -ECONNREFUSED;
  for (uint32_t meaning = 0; result == -ECONNREFUSED && meaning < CountMeanings(given); ++meaning) {
    SocketName name = given;
    if (const long error = ToRealUnixName(name, meaning)) return error;
    result = use(name);
  }
  return result;
}
void ToShownUnixName(SocketName& name);
long BindUnix(int fd, SocketName name);
long ConnectUnix(const Call& call, const SocketName& given);
void ReportIfPeerIsOutside(int fd, std::string_view name);
// Changes the pids and times in a message's control data into those that the kernel knows, or back.
void TranslateControlData(msghdr& message, bool is_for_kernel);

}  // namespace simverbs::trap
