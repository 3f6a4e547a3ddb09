// Programs for deterministic.py.
//
//   crowds starts N      starts /bin/true N times, one after another
//   crowds threads N     N threads are started one by one, and wait until one pipe is closed
//   crowds processes N   N children wait for one pipe, and are then ended one by one
//   crowds serve N       answers requests over TCP from an epoll, until N clients have left
//   crowds ask N         8 clients make N small requests each, as those of a key-value store do
#include <arpa/inet.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr uint16_t kPort = 6379;

void Require(bool condition) {
  if (!condition) std::abort();
}

void StartMany(int count) {
  std::string program = "/bin/true";
  const std::array<char*, 2> arguments = {program.data()};
  for (pid_t child = 0; count-- != 0; waitpid(child, nullptr, 0))
    Require(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0);
}

void CrowdOfThreads(int count) {
  std::array<int, 2> ends{};
  Require(pipe(ends.data()) == 0);
  std::counting_semaphore<> started(0);
  std::vector<std::jthread> threads;
  while (count-- != 0) {
    threads.emplace_back([&] {
      started.release();
      pollfd entry{ends[0], POLLIN, 0};
      poll(&entry, 1, -1);
    });
    started.acquire();
  }
  close(ends[1]);
}

void CrowdOfProcesses(int count) {
  std::array<int, 2> ends{};
  Require(pipe(ends.data()) == 0);
  std::vector<pid_t> children(count);
  for (pid_t& child : children) {
    Require((child = fork()) >= 0);
    if (char byte = 0; child == 0) _exit(static_cast<int>(read(ends[0], &byte, 1)));
  }
  for (const pid_t child : children) {
    kill(child, SIGTERM);
    waitpid(child, nullptr, 0);
  }
}

int OpenSocket(decltype(&connect) call, in_addr_t ip) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(kPort), {ip}, {}};
  Require(call(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  return fd;
}

void Watch(int epoll, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  Require(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
}

// Echoes what arrives, for at most `messages`, or until `clients` have left.
void Echo(int epoll, int listener, int messages, int clients) {
  std::array<epoll_event, 16> events;
  std::array<char, 64> bytes;
  while (messages > 0 && clients > 0) {
    const int count = epoll_wait(epoll, events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const int fd = events[i].data.fd;
      if (fd == listener) {
        Watch(epoll, accept(listener, nullptr, nullptr));
      } else if (const ssize_t size = read(fd, bytes.data(), bytes.size()); size > 0) {
        send(fd, bytes.data(), size, MSG_NOSIGNAL);
        --messages;
      } else {
        close(fd);
        --clients;
      }
    }
  }
}

void Serve(int clients) {
  const int epoll = epoll_create1(0);
  const int listener = OpenSocket(bind, INADDR_ANY);
  Require(listen(listener, clients) == 0);
  Watch(epoll, listener);
  Echo(epoll, listener, INT32_MAX, clients);
}

void Ask(int requests) {
  constexpr int kClients = 8;
  const int epoll = epoll_create1(0);
  for (int i = 0; i < kClients; ++i) {
    const int fd = OpenSocket(connect, inet_addr("192.0.2.1"));
    Watch(epoll, fd);
    Require(write(fd, "GET key\r\n", 9) == 9);
  }
  Echo(epoll, -1, kClients * requests, kClients);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(int)> programs = {{"starts", StartMany},
                                                         {"threads", CrowdOfThreads},
                                                         {"processes", CrowdOfProcesses},
                                                         {"serve", Serve},
                                                         {"ask", Ask}};
  Require(argc == 3);
  programs.at(argv[1])(std::stoi(argv[2]));
}
