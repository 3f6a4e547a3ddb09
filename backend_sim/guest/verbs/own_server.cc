#include "verbs/own_server.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/channel/calls.h"
#include "simverbs/errno_names.h"
#include "verbs/call_site.h"

namespace simverbs::preload {
namespace {

// Returns an errno. The program forks at once, and so is soon reaped.
int Spawn(std::string program, int input) {
  std::vector<char*> environment;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) waitpid(child, nullptr, 0);
  return error;
}

}  // namespace

OwnServer::OwnServer() {
  const std::string program = OwnFolder() + "/simverbs-fabric";
  std::array<int, 2> ends = {-1, -1};
  const int error = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0
                        ? Spawn(program, ends[1])
                        : errno;
  socket_ = ends[0];
  close(ends[1]);
  std::string folder(PATH_MAX, '\0');
  const ssize_t size = error == 0 ? recv(socket_, folder.data(), folder.size(), 0) : 0;
  if (size <= 0) {
    problem_ = "there is no device, because " + program + " did not start" +
               (error != 0 ? ": " + DescribeErrno(error) : "");
    return;
  }
  folder_ = folder.substr(0, static_cast<size_t>(size));
  setenv(channel::kFolderVariable, folder_.c_str(), 1);
}

OwnServer::~OwnServer() { close(socket_); }

}  // namespace simverbs::preload
