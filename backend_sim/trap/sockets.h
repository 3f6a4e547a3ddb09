// The calls on sockets that move no data. TCP and UDP go to their own files, and the names of Unix
// sockets are made private to the run.
#pragma once

#include "addresses.h"

namespace simverbs::trap {

// Changes the address that a program has given with a send, which may be empty. Returns an error.
long PrepareToSend(int fd, SocketName& destination);
// Changes the one that the kernel has given with a receive.
void MendSource(int fd, SocketName& source);

// When a call that starts now runs out of its SO_SNDTIMEO or SO_RCVTIMEO. Any descriptor will do.
Time SocketDeadline(int fd, bool is_out);

}  // namespace simverbs::trap
