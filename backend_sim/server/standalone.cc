// simverbs-fabric: a fabric of one device, which the preload library starts when there is no
// simverbs-run around it. Its standard input is a socket to that library. It sends its folder
// there, prints misuse reports on stderr, and ends once that socket is closed and the last process
// has left.
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "simverbs/server/server.h"

namespace simverbs::server {
namespace {

constexpr Duration kTimeBetweenReports = std::chrono::milliseconds(500);

bool HasStarterLeft() {
  char byte = 0;
  return recv(STDIN_FILENO, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

// `printed` says so for each finding. A note can become a misuse later.
void PrintNewReports(const std::vector<channel::Finding>& findings, std::vector<bool>& printed) {
  printed.resize(findings.size());
  for (size_t i = 0; i < findings.size(); ++i) {
    if (printed[i] || findings[i].is_note()) continue;
    std::fprintf(stderr, "simverbs: %s: %s\n", findings[i].host.c_str(), findings[i].text.c_str());
    printed[i] = true;
  }
}

int Serve() {
  std::string why;
  const std::unique_ptr<Server> server = Server::Start({}, why);
  if (!server) {
    std::fprintf(stderr, "simverbs: %s\n", why.c_str());
    return 1;
  }
  send(STDIN_FILENO, server->folder().data(), server->folder().size(), MSG_NOSIGNAL);
  server->Watch(STDIN_FILENO);
  while (!HasStarterLeft()) server->Serve(kTimeBetweenReports);
  close(STDIN_FILENO);

  std::vector<bool> printed;
  while (true) {
    const channel::Snapshot snapshot = server->Inspect(false);
    PrintNewReports(snapshot.findings, printed);
    if (snapshot.own_processes == 0) return 0;
    server->Serve(kTimeBetweenReports);
  }
}

}  // namespace
}  // namespace simverbs::server

int main() {
  // It must not be a child that the program would wait for, or get the terminal's signals.
  if (const pid_t child = fork(); child != 0) return child < 0 ? 1 : 0;
  setsid();
  std::signal(SIGPIPE, SIG_IGN);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return simverbs::server::Serve();
}
