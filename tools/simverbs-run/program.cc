#include "tools/simverbs-run/program.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "simverbs/errno_names.h"
#include "tools/simverbs-run/request.h"

namespace simverbs::tools::runner {
namespace {

// As a shell has them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

}  // namespace

int RunProgram(std::vector<std::string> command) {
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&watched, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &watched, &before);
  const pid_t child = fork();
  if (child < 0)
    return W_EXITCODE(Complain("cannot start a process: " + DescribeErrno(errno), kCannotRun), 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    std::vector<char*> argv(command.size() + 1);
    for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
    execvp(argv[0], argv.data());
    const int error = errno;
    _exit(Complain("cannot run " + command[0] + ": " + DescribeErrno(error),
                   error == ENOENT ? kNotFound : kCannotRun));
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    // What the terminal sends reaches the program without us.
    if (siginfo_t info;
        sigwaitinfo(&watched, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
      kill(child, info.si_signo);
  }
  return status;
}

int EndLike(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
  return 128 + number;
}

}  // namespace simverbs::tools::runner
