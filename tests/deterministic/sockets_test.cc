// Pipes and sockets, and the calls that wait for them. All traffic is on loopback.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <utility>

#include "deterministic/fixture.h"

namespace simverbs::deterministic_test {
namespace {

// One of IPv4, which closes itself.
struct Socket {
  explicit Socket(int type, int taken = -1) : fd(taken >= 0 ? taken : socket(AF_INET, type, 0)) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(fd); }

  int Use(decltype(&connect) call, uint16_t port) const {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    return call(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }

  uint16_t Port(decltype(&getpeername) call = getsockname) const {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    EXPECT_EQ(call(fd, reinterpret_cast<sockaddr*>(&address), &size), 0);
    EXPECT_EQ(address.sin_family, AF_INET);
    EXPECT_EQ(address.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    return ntohs(address.sin_port);
  }

  int Option(int level, int name) const {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(fd, level, name, &value, &size);
    return value;
  }

  int fd;
};

class Tcp : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(listener.Use(bind, 0), 0);
    ASSERT_EQ(listen(listener.fd, 1), 0);
    ASSERT_EQ(client.Use(connect, listener.Port()), 0);
    close(std::exchange(server.fd, accept(listener.fd, nullptr, nullptr)));
  }

  Socket listener{SOCK_STREAM};
  Socket client{SOCK_STREAM};
  Socket server{SOCK_STREAM};
};

TEST_F(Tcp, BothEndsHaveTheRightNamesAndOptions) {
  EXPECT_EQ(server.Port(), listener.Port());
  EXPECT_EQ(server.Port(getpeername), client.Port());
  EXPECT_EQ(client.Port(getpeername), listener.Port());
  EXPECT_EQ(server.Option(SOL_SOCKET, SO_DOMAIN), AF_INET);
  const int on = 1;
  EXPECT_EQ(setsockopt(client.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), 0);
  EXPECT_EQ(client.Option(IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(Socket(SOCK_STREAM).Use(bind, listener.Port()), -1);
  EXPECT_EQ(errno, EADDRINUSE);
}

TEST_F(Tcp, ALongWriteAndAWaitForAllMoveEverything) {
  std::string first(5'000'000, 'a');
  std::string second(7'000'001, 'b');
  const std::jthread writer([&] {
    const std::array<iovec, 2> parts = {
        {{first.data(), first.size()}, {second.data(), second.size()}}};
    EXPECT_EQ(writev(client.fd, parts.data(), 2), 12'000'001);
  });
  std::string got;
  got.resize(12'000'001);
  EXPECT_EQ(recv(server.fd, got.data(), got.size(), MSG_WAITALL), 12'000'001);
  EXPECT_TRUE(got == first + second);
}

TEST_F(Tcp, APeersCloseIsNoHangUpAndTheFirstWriteAfterItSucceeds) {
  close(std::exchange(client.fd, -1));
  pollfd entry{server.fd, POLLIN, 0};
  ASSERT_EQ(poll(&entry, 1, -1), 1);
  EXPECT_EQ(entry.revents, POLLIN);
  const Socket epoll(0, epoll_create1(0));
  epoll_event event{EPOLLIN, {.u64 = 0xabc}};
  epoll_ctl(epoll.fd, EPOLL_CTL_ADD, server.fd, &event);
  ASSERT_EQ(epoll_wait(epoll.fd, &event, 1, -1), 1);
  EXPECT_EQ(uint32_t{event.events}, EPOLLIN);
  EXPECT_EQ(ReadSome(server.fd), "");
  EXPECT_EQ(send(server.fd, "x", 1, MSG_NOSIGNAL), 1);
  while (send(server.fd, "x", 1, MSG_NOSIGNAL) == 1) continue;
  EXPECT_EQ(errno, EPIPE);
}

TEST_F(Tcp, AReceiveTimesOut) {
  const timeval length{0, 10'000};
  setsockopt(server.fd, SOL_SOCKET, SO_RCVTIMEO, &length, sizeof length);
  EXPECT_EQ(ReadSome(server.fd), "errno " + std::to_string(EAGAIN));
}

TEST(Sockets, ARefusedConnectSaysSoNowOrLater) {
  const Socket deaf(SOCK_STREAM);
  ASSERT_EQ(deaf.Use(bind, 0), 0);
  EXPECT_EQ(Socket(SOCK_STREAM).Use(connect, deaf.Port()), -1);
  EXPECT_EQ(errno, ECONNREFUSED);
  const Socket client(SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_EQ(client.Use(connect, deaf.Port()), -1);
  EXPECT_EQ(errno, EINPROGRESS);
  pollfd entry{client.fd, POLLOUT, 0};
  ASSERT_EQ(poll(&entry, 1, -1), 1);
  EXPECT_NE(entry.revents & POLLERR, 0);
  EXPECT_EQ(client.Option(SOL_SOCKET, SO_ERROR), ECONNREFUSED);
}

TEST(Sockets, ADatagramCanBeAnsweredAtItsSource) {
  const Socket server(SOCK_DGRAM);
  const Socket client(SOCK_DGRAM);
  ASSERT_EQ(server.Use(bind, 0), 0);
  ASSERT_EQ(client.Use(connect, server.Port()), 0);
  const auto sender = Soon([&] { WriteAll(client.fd, "ping"); });
  sockaddr_in source{};
  socklen_t size = sizeof source;
  std::array<char, 16> bytes{};
  auto* raw = reinterpret_cast<sockaddr*>(&source);
  EXPECT_EQ(recvfrom(server.fd, bytes.data(), bytes.size(), 0, raw, &size), 4);
  EXPECT_EQ(ntohs(source.sin_port), client.Port());
  EXPECT_EQ(source.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
  EXPECT_EQ(sendto(server.fd, "pong", 4, 0, raw, size), 4);
  EXPECT_EQ(ReadSome(client.fd), "pong");
}

TEST(Waits, SelectWakesForOneSetAndClearsTheOthers) {
  const Pipe quiet;
  const Socket event(0, eventfd(0, 0));
  const auto writer = Soon([&] { eventfd_write(event.fd, 3); });
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(quiet.reader(), &readable);
  FD_SET(event.fd, &readable);
  EXPECT_EQ(select(FD_SETSIZE, &readable, nullptr, nullptr, nullptr), 1);
  EXPECT_TRUE(FD_ISSET(event.fd, &readable));
  EXPECT_FALSE(FD_ISSET(quiet.reader(), &readable));
}

TEST(Waits, TwoThreadsCanWaitForOneDescriptor) {
  const Pipe pipe;
  const auto take_one = [&] {
    char byte = 0;
    EXPECT_EQ(read(pipe.reader(), &byte, 1), 1);
  };
  const std::jthread first(take_one);
  const std::jthread second(take_one);
  const auto writer = Soon([&] { WriteAll(pipe.writer(), "ab"); });
}

TEST(Waits, AFullPipeHoldsItsWriterUpAndABrokenOneKillsIt) {
  Pipe pipe;
  const pid_t child = InChild([&] {
    close(pipe.reader());
    signal(SIGPIPE, SIG_DFL);
    WriteAll(pipe.writer(), std::string(1 << 20, 'x'));
    return 0;
  });
  EXPECT_EQ(ReadSome(pipe.reader()), std::string(256, 'x'));
  close(std::exchange(pipe.ends[0], -1));
  EXPECT_EQ(WTERMSIG(WaitStatusOf(child)), SIGPIPE);
}

}  // namespace
}  // namespace simverbs::deterministic_test
