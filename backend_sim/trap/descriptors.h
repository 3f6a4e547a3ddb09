// Calls on a descriptor other than reads, writes and waits. They also keep the program from the
// descriptors that the run needs.
#pragma once

#include <sys/stat.h>

#include "kernel.h"
#include "simverbs/wire/turns.h"

namespace simverbs::trap {

// All zeros for a descriptor that is not open.
wire::FileIdentity IdentityOf(int fd);

// Whether its other end is outside the run, as that of a terminal or of standard input's pipe is.
bool IsInherited(const struct stat& file);
bool IsInherited(int fd);

bool IsNonBlocking(int fd);

// `fd` keeps its number and its flags, and becomes a duplicate of `other`.
void ReplaceWith(int fd, const Descriptor& other);

// Makes a call with O_NONBLOCK set. Nobody else runs meanwhile, so nobody sees that.
long WithoutBlocking(int fd, auto attempt) {
  const long flags = Kernel(SYS_fcntl, fd, F_GETFL);
  if ((flags & O_NONBLOCK) != 0) return attempt();
  Kernel(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const long result = attempt();
  Kernel(SYS_fcntl, fd, F_SETFL, flags);
  return result;
}

// A file that has changed during the run shows the virtual time at which the run began.
void MendFileTime(int64_t& seconds, int64_t& nanoseconds);
void MendFileTimes(struct stat& file);

}  // namespace simverbs::trap
