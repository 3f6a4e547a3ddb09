// Unix sockets. Their abstract names get a prefix, since all runs and hosts share one real name
// space for those.
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "syscalls/files/names.h"
#include "syscalls/files/open_files.h"
#include "syscalls/files/paths.h"
#include "syscalls/machine/host.h"
#include "syscalls/processes/identity.h"
#include "syscalls/sockets/sockets.h"
#include "syscalls/time/clocks.h"
#include "syscalls/waits/polls.h"

namespace simverbs::trap {
namespace {

constexpr size_t kLongestName = sizeof(sockaddr_un::sun_path);
constexpr std::string_view kAbstract("\0", 1);
using UnixPath = Text<kLongestName + 1>;

// After it comes the host's number. Then comes a slash and the program's name; or where that would
// not fit, a '#' and the name's place in the run's list of long names.
Text<32> PrefixOfRun() { return Text<32>(kAbstract, "sv", turns->loopback_net, "."); }

std::string_view NameIn(const SocketName& name) {
  if (name.family() != AF_UNIX) return "";
  return {reinterpret_cast<const sockaddr_un&>(name.storage).sun_path,
          name.size - sizeof(sa_family_t)};
}

SocketName NameFrom(const auto&... parts) {
  SocketName name;
  auto& address = reinterpret_cast<sockaddr_un&>(name.storage);
  // The kernel counts the terminator of a path that fills the whole address.
  const Text<kLongestName + 2> whole(parts...);
  address.sun_family = AF_UNIX;
  std::memcpy(reinterpret_cast<char*>(&name.storage) + sizeof(sa_family_t), whole.c_str(),
              whole.view().size());
  name.size = static_cast<socklen_t>(sizeof(sa_family_t) + whole.view().size());
  return name;
}

// As with ports, a process that is on no particular host shares the names of every host.
uint32_t HostOfMeaning(uint32_t meaning) {
  const uint32_t own = ThisHost();
  if (meaning == 0) return own;
  return own == channel::kEveryHost ? meaning - 1 : channel::kEveryHost;
}

long ToRealAbstractName(SocketName& name, std::string_view given, uint32_t host) {
  const Text<32> prefix(PrefixOfRun().view(), host);
  if (prefix.view().size() + 1 + given.size() <= kLongestName) {
    name = NameFrom(prefix.view(), "/", given);
    return 0;
  }
  RunState& run = ThisRun();
  uint32_t index = 0;
  while (index < run.long_name_count && run.long_names[index].view() != given) ++index;
  if (index == run.long_names.size()) return -ENOMEM;
  if (index == run.long_name_count) run.long_names[run.long_name_count++].Assign(given);
  name = NameFrom(prefix.view(), "#", index);
  return 0;
}

// Whether a process that shares this one's abstract names, but is on another host or on none, has
// it.
bool IsTakenElsewhere(const SocketName& given, int type) {
  for (uint32_t meaning = 1; meaning < CountMeanings(given); ++meaning) {
    SocketName name = given;
    const Descriptor probe(Kernel(SYS_socket, AF_UNIX, type, 0));
    if (ToRealUnixName(name, meaning) == 0 && name.PassTo(SYS_bind, probe.get()) == -EADDRINUSE)
      return true;
  }
  return false;
}

}  // namespace

uint32_t CountMeanings(const SocketName& name) {
  std::string_view given = NameIn(name);
  if (!TakePrefix(given, kAbstract)) return 1;
  return 1 + (ThisHost() == channel::kEveryHost ? turns->host_count : 1);
}

long ToRealUnixName(SocketName& name, uint32_t meaning) {
  std::string_view given = NameIn(name);
  if (given.empty() || given.size() > kLongestName) return 0;
  if (TakePrefix(given, kAbstract)) return ToRealAbstractName(name, given, HostOfMeaning(meaning));
  const UnixPath path(given);
  const std::string_view real = ShortRealPath(path.c_str(), ThisThread().paths[0]);
  if (real.size() > kLongestName) return -ENAMETOOLONG;
  name = NameFrom(real);
  return 0;
}

void ToShownUnixName(SocketName& name) {
  std::string_view rest = NameIn(name);
  if (TakePrefix(rest, ShortFolder().view())) {
    name = NameFrom(channel::kStableFolder, rest);
    return;
  }
  if (!TakePrefix(rest, PrefixOfRun().view())) return;
  TakeNumber(rest);
  if (TakePrefix(rest, "/")) {
    name = NameFrom(kAbstract, rest);
  } else if (TakePrefix(rest, "#")) {
    const auto& names = ThisRun().long_names;
    name = NameFrom(kAbstract, names[TakeNumber(rest) % names.size()].view());
  }
}

long BindUnix(int fd, SocketName name) {
  // With no name, Linux would choose five characters by chance.
  if (NameIn(name).empty()) name = NameFrom(kAbstract, 10000 + ThisRun().names_made++);
  if (IsTakenElsewhere(name, SocketOption(fd, SO_TYPE))) return -EADDRINUSE;
  if (const long error = ToRealUnixName(name, 0)) return error;
  const UnixPath path(NameIn(name));
  NameGuard guard({.real = path.c_str()}, NameGuard::Use::kCreate);
  const long result = name.PassTo(SYS_bind, fd);
  if (result == 0) guard.ClaimAsNew();
  return result;
}

void ReportIfPeerIsOutside(int fd, std::string_view name) {
  ucred peer{};
  socklen_t size = sizeof peer;
  Kernel(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  if (SocketOption(fd, SO_TYPE) != SOCK_DGRAM && ShownId(peer.pid) == peer.pid)
    ReportOutsideSocket(fd, Text<128>("the Unix socket ", name).c_str());
}

long ConnectUnix(const Call& call, const SocketName& given) {
  const int fd = call.Get<int>(0);
  const auto connect_to = [&](const SocketName& name) {
    const UnixPath path(NameIn(name));
    const NameGuard guard({.real = path.c_str()}, NameGuard::Use::kLook);
    return name.PassTo(SYS_connect, fd);
  };
  const auto attempt = [&] {
    return WithoutBlocking(fd, [&] {
      const long result = TryEachMeaning(given, connect_to);
      return result == -ECONNREFUSED ? given.PassTo(SYS_connect, fd) : result;
    });
  };
  const long result = IsNonBlocking(fd) ? attempt() : RetryUntilFree(call, -EAGAIN, attempt);
  if (result == 0) ReportIfPeerIsOutside(fd, NameIn(given));
  return result;
}

void TranslateControlData(msghdr& message, bool is_for_kernel) {
  auto* const start = static_cast<char*>(message.msg_control);
  for (size_t at = 0; at + sizeof(cmsghdr) <= message.msg_controllen;) {
    const auto& header = *reinterpret_cast<const cmsghdr*>(start + at);
    if (header.cmsg_len < sizeof header || header.cmsg_len > message.msg_controllen - at) return;
    void* const data = start + at + sizeof header;
    const auto is = [&](int type, size_t bytes) {
      return header.cmsg_level == SOL_SOCKET && header.cmsg_type == type &&
             header.cmsg_len >= CMSG_LEN(bytes);
    };
    if (is(SCM_CREDENTIALS, sizeof(pid_t))) {
      pid_t& pid = static_cast<ucred*>(data)->pid;
      pid = is_for_kernel ? RealId(pid) : ShownId(pid);
    }
    if (!is_for_kernel && is(SCM_TIMESTAMP, sizeof(timeval)))
      *static_cast<timeval*>(data) = ToTimeval(ReadClock(CLOCK_REALTIME));
    if (!is_for_kernel && is(SCM_TIMESTAMPNS, sizeof(timespec)))
      *static_cast<timespec*>(data) = ToTimespec(ReadClock(CLOCK_REALTIME));
    at += CMSG_ALIGN(header.cmsg_len);
  }
}

}  // namespace simverbs::trap
