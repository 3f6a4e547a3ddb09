#include "own_server.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "session.h"
#include "simverbs/server/server.h"

namespace simverbs::preload {
namespace {

// The server's thread must not keep a process alive whose own threads have all ended.
constexpr Duration kLookForOtherThreads = std::chrono::milliseconds(500);

struct OwnServer {
  std::unique_ptr<server::Server> server;
  pid_t pid = getpid();
  int stop_fd = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> stopping = false;
  std::thread thread{};
  size_t reports_printed = 0;
};

OwnServer* own_server = nullptr;

// A main thread that has ended stays in the count, as a zombie.
bool IsLastThread() {
  std::ifstream status("/proc/self/status");
  bool main_has_ended = false;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:\tZ")) main_has_ended = true;
    if (line == "Threads:\t2") return main_has_ended;
  }
  return false;
}

void PrintNewReports(OwnServer& own) {
  const std::vector<wire::Finding> findings = own.server->Inspect(false).findings;
  for (; own.reports_printed < findings.size(); ++own.reports_printed) {
    const wire::Finding& finding = findings[own.reports_printed];
    if (!finding.note)
      std::fprintf(stderr, "simverbs: %s: %s\n", finding.host.c_str(), finding.text.c_str());
  }
}

void ServeUntilExit(OwnServer& own) {
  inside_simverbs = true;
  while (!own.stopping) {
    own.server->Serve(kLookForOtherThreads);
    PrintNewReports(own);
    if (IsLastThread()) std::thread([] { std::exit(0); }).detach();
  }
  own.server->Serve(Duration::zero());
  PrintNewReports(own);
}

// After the program's own destructors, which may well free verbs objects. What is left is then a
// leak.
[[gnu::destructor]] void StopOwnServer() {
  if (own_server == nullptr || own_server->pid != getpid()) return;
  const Session session;
  close(connection.socket.exchange(-1));
  own_server->stopping = true;
  eventfd_write(own_server->stop_fd, 1);
  own_server->thread.join();
  delete std::exchange(own_server, nullptr);
}

}  // namespace

std::string StartOwnServer() {
  std::string why;
  std::unique_ptr<server::Server> server = server::Server::Start({}, why);
  if (!server) {
    std::fprintf(stderr, "simverbs: %s\n", why.c_str());
    return "";
  }
  own_server = new OwnServer{std::move(server)};
  own_server->server->Watch(own_server->stop_fd);
  std::string folder = own_server->server->folder();
  setenv(wire::kFolderVariable, folder.c_str(), 1);
  // It starts with the Session's signal mask, so the program's signals go to the program's threads.
  own_server->thread = std::thread(ServeUntilExit, std::ref(*own_server));
  return folder;
}

}  // namespace simverbs::preload
