#include "syscalls/machine/host.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "simverbs/channel/host_choice.h"
#include "syscalls/handlers.h"
#include "syscalls/processes/exec.h"
#include "syscalls/time/clocks.h"
#include "turns/state.h"

namespace simverbs::trap {
namespace {

channel::HostTable Hosts() { return channel::HostTable(turns->host_names.data()); }

uint32_t HostIn(char* const* environment) {
  const auto value_of = [&](const char* name) {
    return FindVariable(environment, Text<64>(name, "=").view());
  };
  const uint32_t host = channel::ChooseHost(Hosts(), value_of).value_or(channel::kEveryHost);
  return host < turns->host_count ? host : channel::kEveryHost;
}

void MoveTo(uint32_t host) {
  ThisProcessSlot().host = host;
  if (host != channel::kEveryHost) ThisProcessSlot().host_in_outages = host;
}

}  // namespace

void RememberHost(char** environment) { MoveTo(HostIn(environment)); }

// A child often chooses its host with setenv.
uint32_t ThisHost() {
  const uint32_t host = HostIn(environ);
  if (host != channel::kEveryHost) MoveTo(host);
  return ThisProcessSlot().host;
}

long OpenHostsFile(int flags) {
  const long copy = Kernel(SYS_memfd_create, "hosts", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
  if (copy < 0) return copy;
  for (uint32_t host = 0; host < turns->host_count; ++host) {
    const auto& [a, b, c, d] = turns->host_addresses[host];
    const Text<96> line(a, ".", b, ".", c, ".", d, " ", Hosts().NameOf(host).data(), "\n");
    Kernel(SYS_write, copy, line.c_str(), line.view().size());
  }
  const Descriptor real(Kernel(SYS_open, "/etc/hosts", O_RDONLY));
  Kernel(SYS_sendfile, copy, real.get(), nullptr, INT_MAX);
  Kernel(SYS_lseek, copy, 0, SEEK_SET);
  return copy;
}

long sys::Uname(Call& call) {
  const long result = call.Forward();
  if (const uint32_t host = ThisHost(); result == 0 && host != channel::kEveryHost) {
    const channel::HostTable::Name name = Hosts().NameOf(host);
    auto& out = call.Get<utsname*>(0)->nodename;
    std::memset(out, 0, sizeof out);
    std::memcpy(out, name.data(), name.size());
  }
  return result;
}

long sys::Sysinfo(Call& call) {
  struct sysinfo& out = *call.Get<struct sysinfo*>(0) = {};
  out.uptime = ToTimespec(ReadClock(CLOCK_BOOTTIME)).tv_sec;
  out.totalram = channel::kMemoryBytes;
  out.freeram = channel::kMemoryBytes / 2;
  out.procs = 1;
  out.mem_unit = 1;
  return 0;
}

}  // namespace simverbs::trap
