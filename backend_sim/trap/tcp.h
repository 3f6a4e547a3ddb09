// TCP inside the run, over Unix stream sockets. Real TCP has timers and tunes its buffers by the
// wall clock, so how much a read or a write moves would vary. A Unix socket has neither, and its
// abstract name, which holds the address and the port, is private to the run.
#pragma once

#include "addresses.h"
#include "call.h"

namespace simverbs::trap {

long OpenTcp(bool ipv6, int flags);
long BindTcp(int fd, Tag tag, Endpoint endpoint);
long ListenTcp(const Call& call, Tag tag);
// If the peer is outside the run, the descriptor becomes a real TCP socket.
long ConnectTcp(const Call& call, Tag tag, const SocketName& peer);
void AdoptAcceptedTcp(int fd, Tag listener);
// `call` is SYS_getsockname or SYS_getpeername. The size is 0 for a peer that is not there.
SocketName TcpName(int fd, Tag tag, long call);

long SetTcpOption(const Call& call, Tag tag);
long GetTcpOption(Call& call, Tag tag);

// Turns what poll says of a Unix socket into what it would say of TCP. Any descriptor will do.
int MendTcpEvents(int fd, int events);
// After EPIPE on any socket. TCP learns that its peer has gone only by writing to it once.
bool IsFirstWriteAfterClose(int fd);

}  // namespace simverbs::trap
