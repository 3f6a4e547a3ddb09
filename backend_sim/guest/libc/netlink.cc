#include "libc/netlink.h"

#include <linux/rtnetlink.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libc/hosts.h"
#include "libc/next.h"

namespace simverbs::preload {
namespace {

using Machine = channel::Netlink::Machine;

// What is missing at the end of `bytes` reads as zeros.
template <typename T>
T ReadAt(std::string_view bytes, size_t offset) {
  T value{};
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The whole messages at the start of a datagram.
std::vector<std::string_view> MessagesIn(std::string_view datagram) {
  std::vector<std::string_view> messages;
  while (true) {
    const size_t length = ReadAt<nlmsghdr>(datagram, 0).nlmsg_len;
    if (length < NLMSG_HDRLEN || length > datagram.size()) return messages;
    messages.push_back(datagram.substr(0, length));
    datagram.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), datagram.size()));
  }
}

// The payload of an attribute, in a message whose own opens with `fixed_bytes`; empty if none.
std::string_view AttributeOf(std::string_view message, size_t fixed_bytes, uint16_t type) {
  for (size_t at = NLMSG_SPACE(fixed_bytes); at + sizeof(rtattr) <= message.size();) {
    const auto attribute = ReadAt<rtattr>(message, at);
    if (attribute.rta_len < sizeof attribute) break;
    if (attribute.rta_type == type)
      return message.substr(at + sizeof attribute, attribute.rta_len - sizeof attribute);
    at += RTA_ALIGN(attribute.rta_len);
  }
  return {};
}

bool IsAboutLoopback(std::string_view message) {
  constexpr uint32_t kLoopbackIndex = 1;
  switch (ReadAt<nlmsghdr>(message, 0).nlmsg_type) {
    case RTM_NEWLINK: return ReadAt<ifinfomsg>(message, NLMSG_HDRLEN).ifi_index == kLoopbackIndex;
    case RTM_NEWADDR: return ReadAt<ifaddrmsg>(message, NLMSG_HDRLEN).ifa_index == kLoopbackIndex;
    case RTM_NEWROUTE:
      return ReadAt<uint32_t>(AttributeOf(message, sizeof(rtmsg), RTA_OIF), 0) == kLoopbackIndex;
    case RTM_NEWRULE: return true;
    default: return false;
  }
}

// A real address or route in one of our subnets would be taken for ours.
bool ClashesWithOurs(std::string_view message) {
  const uint16_t type = ReadAt<nlmsghdr>(message, 0).nlmsg_type;
  std::string_view address;
  if (type == RTM_NEWADDR) address = AttributeOf(message, sizeof(ifaddrmsg), IFA_ADDRESS);
  if (type == RTM_NEWROUTE) address = AttributeOf(message, sizeof(rtmsg), RTA_DST);
  if (address.size() != 4 && address.size() != 16) return false;
  Gid ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::copy(address.begin(), address.end(), ip.end() - address.size());
  return IsSimulatedAddress(ip);
}

// Reads until the message that closes an answer, and returns its errno.
int ReadKernelsAnswer(int fd, std::vector<std::string>& messages) {
  constexpr size_t kLongestDatagram = 65536;
  std::string datagram(kLongestDatagram, '\0');
  while (true) {
    const ssize_t size = recv(fd, datagram.data(), datagram.size(), 0);
    if (size < 0) return errno;
    for (const std::string_view message :
         MessagesIn({datagram.data(), static_cast<size_t>(size)})) {
      const uint16_t type = ReadAt<nlmsghdr>(message, 0).nlmsg_type;
      if (type == NLMSG_DONE || type == NLMSG_ERROR) return -ReadAt<int>(message, NLMSG_HDRLEN);
      messages.emplace_back(message);
    }
  }
}

// Call it under a Session. Returns an errno.
int AskKernel(std::string request, std::vector<std::string>& messages) {
  const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
  if (fd < 0) return errno;
  auto header = ReadAt<nlmsghdr>(request, 0);
  header.nlmsg_flags |= NLM_F_ACK;
  request.replace(0, sizeof header, BytesOf(header));
  const int error =
      send(fd, request.data(), request.size(), 0) < 0 ? errno : ReadKernelsAnswer(fd, messages);
  close(fd);
  return error;
}

channel::Netlink::Reply Answer(int protocol, std::string_view request, bool is_dump) {
  Session session;
  const auto answer = session.AskQuietly(channel::Netlink{protocol, std::string(request)});
  if (answer.error != 0) return {.error = answer.error};
  channel::Netlink::Reply reply = answer.value;
  if (reply.machine == Machine::kNothing) return reply;

  std::vector<std::string> real;
  const int error = AskKernel(std::string(request), real);
  std::erase_if(real, [&](const std::string& message) {
    return reply.machine == Machine::kLoopback ? !IsAboutLoopback(message)
                                               : ClashesWithOurs(message);
  });
  // The simulated part of a list is good even where the kernel has no such list.
  const bool kernel_decides = is_dump ? reply.messages.empty() : !real.empty();
  if (kernel_decides || (!is_dump && reply.machine == Machine::kAll)) reply.error = error;
  reply.messages.insert(reply.messages.begin(), real.begin(), real.end());
  return reply;
}

std::string NewMessage(uint16_t type, const std::string& payload) {
  nlmsghdr header{};
  header.nlmsg_len = static_cast<uint32_t>(NLMSG_LENGTH(payload.size()));
  header.nlmsg_type = type;
  return BytesOf(header) + payload;
}

// Returns an errno.
int Respond(int fd, const SimulatedFile& socket, std::string_view request) {
  // Programs read with a buffer of at least a page.
  constexpr size_t kDatagramBytes = 4096;
  const auto asked = ReadAt<nlmsghdr>(request, 0);
  const bool is_request = (asked.nlmsg_flags & NLM_F_REQUEST) != 0;
  // A request that changes something has other meanings for the same bits.
  const bool reads = socket.number == NETLINK_RDMA || asked.nlmsg_type % 4 == RTM_GETLINK % 4;
  const bool is_dump = is_request && reads && (asked.nlmsg_flags & NLM_F_DUMP) != 0;
  channel::Netlink::Reply reply;
  if (is_request && asked.nlmsg_type >= NLMSG_MIN_TYPE)
    reply = Answer(static_cast<int>(socket.number), request, is_dump);

  std::vector<std::string> datagrams;
  const auto add = [&](std::string message, uint16_t flags, bool stands_alone) {
    auto header = ReadAt<nlmsghdr>(message, 0);
    header = {header.nlmsg_len, header.nlmsg_type, flags, asked.nlmsg_seq, socket.port};
    message.replace(0, sizeof header, BytesOf(header));
    message.resize(NLMSG_ALIGN(message.size()));
    if (stands_alone || datagrams.empty() ||
        datagrams.back().size() + message.size() > kDatagramBytes)
      datagrams.emplace_back();
    datagrams.back() += message;
  };
  for (const std::string& message : reply.messages) add(message, is_dump ? NLM_F_MULTI : 0, false);
  if (is_dump && (reply.error == 0 || !reply.messages.empty())) {
    // Some readers, such as UCX, look for this only at the start of a datagram.
    add(NewMessage(NLMSG_DONE, BytesOf(-reply.error)), NLM_F_MULTI, true);
  } else if (reply.error != 0 || (asked.nlmsg_flags & NLM_F_ACK) != 0) {
    add(NewMessage(NLMSG_ERROR, BytesOf(nlmsgerr{-reply.error, asked})), NLM_F_CAPPED, true);
  }
  for (const std::string& datagram : datagrams) {
    if (SIMVERBS_NEXT(send)(fd, datagram.data(), datagram.size(), MSG_DONTWAIT) < 0) return ENOBUFS;
  }
  return 0;
}

// Linux gives a name to a Unix socket that is bound with none.
bool ConnectToItself(int fd) {
  sockaddr_un address{AF_UNIX, {}};
  auto* raw = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  return bind(fd, raw, sizeof address.sun_family) == 0 && getsockname(fd, raw, &size) == 0 &&
         connect(fd, raw, size) == 0;
}

}  // namespace

bool IsSimulatedNetlink(int family, int protocol) {
  return family == AF_NETLINK && !inside_simverbs &&
         (protocol == NETLINK_ROUTE || protocol == NETLINK_RDMA);
}

int OpenNetlink(int type, int protocol) {
  // The answers that wait count against it. Linux cuts it down to what it allows.
  constexpr int kQueueBytes = 16 << 20;
  const int flags = type & (SOCK_CLOEXEC | SOCK_NONBLOCK);
  if ((type & ~flags) != SOCK_RAW && (type & ~flags) != SOCK_DGRAM)
    return MinusOne(ESOCKTNOSUPPORT);
  const int fd = socket(AF_UNIX, SOCK_DGRAM | flags, 0);
  if (fd < 0) return -1;
  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &kQueueBytes, sizeof kQueueBytes);
  const SimulatedFile file{SimulatedFile::Kind::kNetlink, static_cast<uint32_t>(protocol),
                           static_cast<uint32_t>(getpid())};
  if (ConnectToItself(fd) && TrackFile(fd, file)) return fd;
  close(fd);
  return MinusOne(EMFILE);
}

int BindNetlink(int fd, SimulatedFile socket, const sockaddr* address, socklen_t size) {
  sockaddr_nl own{};
  if (address == nullptr || size < sizeof own) return MinusOne(EINVAL);
  std::memcpy(&own, address, sizeof own);
  if (own.nl_family != AF_NETLINK) return MinusOne(EINVAL);
  if (own.nl_pid != 0) socket.port = own.nl_pid;
  socket.groups = own.nl_groups;
  TrackFile(fd, socket);
  return 0;
}

ssize_t SendToNetlink(int fd, const SimulatedFile& socket, std::span<const iovec> parts) {
  constexpr size_t kLongestDatagram = 1 << 20;
  std::string datagram;
  for (const iovec& part : parts) {
    if (part.iov_len > kLongestDatagram - datagram.size()) return MinusOne(EMSGSIZE);
    datagram.append(static_cast<const char*>(part.iov_base), part.iov_len);
  }
  for (const std::string_view request : MessagesIn(datagram)) {
    if (const int error = Respond(fd, socket, request)) return MinusOne(error);
  }
  return static_cast<ssize_t>(datagram.size());
}

ssize_t SendToNetlink(int fd, const SimulatedFile& socket, const void* data, size_t bytes) {
  const iovec only{const_cast<void*>(data), bytes};
  return SendToNetlink(fd, socket, {&only, 1});
}

void PutNetlinkAddress(uint32_t port, uint32_t groups, sockaddr* out, socklen_t room,
                       socklen_t* size) {
  const sockaddr_nl address{AF_NETLINK, 0, port, groups};
  std::memcpy(out, &address, std::min<size_t>(room, sizeof address));
  *size = sizeof address;
}

}  // namespace simverbs::preload
