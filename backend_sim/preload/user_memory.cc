#include "backend_sim/preload/user_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>

namespace simverbs::preload {

bool IsMapped(const void* address, size_t bytes, bool for_writing) {
  auto next = reinterpret_cast<uintptr_t>(address);
  const uintptr_t end = next + bytes;
  if (end < next) return false;
  std::ifstream maps("/proc/self/maps");
  if (!maps) {
    const uintptr_t page = next & ~static_cast<uintptr_t>(getpagesize() - 1);
    return msync(reinterpret_cast<void*>(page), end - page, MS_ASYNC) == 0;
  }
  // Lines are in order of address: "7f00-7f40 rw-p ...".
  for (std::string line; next < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const uintptr_t first = std::strtoull(line.c_str(), &rest, 16);
    const uintptr_t last = std::strtoull(rest + 1, &rest, 16);
    if (last <= next) continue;
    if (first > next || rest[1] != 'r' || (for_writing && rest[2] != 'w')) return false;
    next = last;
  }
  return next >= end;
}

bool GuardedCopy(void* to, const void* from, size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{const_cast<void*>(from), bytes};
  const auto all = static_cast<ssize_t>(bytes);
  const ssize_t copied = syscall(SYS_process_vm_readv, getpid(), &local, 1UL, &remote, 1UL, 0UL);
  if (copied >= 0 || errno == EFAULT) return copied == all;
  // Some sandboxes forbid that call.
  int fds[2];
  if (pipe2(fds, O_NONBLOCK | O_CLOEXEC) != 0) return false;
  const bool whole =
      syscall(SYS_write, fds[1], from, bytes) == all && syscall(SYS_read, fds[0], to, bytes) == all;
  for (const int fd : fds) close(fd);
  return whole;
}

}  // namespace simverbs::preload
