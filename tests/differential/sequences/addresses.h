// Socket addresses, and how the log shows them.
//
// A sequence has two fixed ports, A and B, which those of nearby seeds do not share, so it does not
// meet their TIME_WAIT. They are below the ephemeral ports. Unix sockets have two abstract names.
#pragma once

#include <sys/socket.h>

#include "differential/sequences/sequence.h"

namespace simverbs::sequences {

struct Address {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  uint16_t port() const;

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

Address InetAddress(int domain, const char* host, uint16_t port);
Address ChooseLocalAddress(Sequence& sequence, int domain);
// Never an ephemeral port, since chance decides who has that.
Address ChooseDestination(Sequence& sequence, int domain);
Address LocalAddressOf(int fd);
bool HasFixedPort(const Sequence& sequence, const Address& address);
std::string Describe(const Sequence& sequence, const Address& address);

}  // namespace simverbs::sequences
