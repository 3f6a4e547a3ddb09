// UDP inside the run. The sockets are real. Loopback and the wildcard become addresses in the net
// that only this run uses, and ephemeral ports are counted.
#pragma once

#include "addresses.h"

namespace simverbs::trap {

long OpenUdp(bool ipv6, int flags);
long BindUdp(int fd, Tag tag, Endpoint endpoint);
long ConnectUdp(int fd, Tag tag, SocketName peer);
// Changes `peer` into where to send, and binds the socket if need be. False if the peer is not of
// the run.
bool RedirectUdp(int fd, Tag tag, SocketName& peer);
// Changes a name that the kernel has given into the one that the program knows.
void MendUdpName(int fd, Tag tag, SocketName& name, bool is_own);

}  // namespace simverbs::trap
