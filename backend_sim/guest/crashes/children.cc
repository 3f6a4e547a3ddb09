// Each way in which a parent learns how its child has ended. It sees the deaths that no handler
// does, such as by SIGPIPE or in a static program, and a shell would hide them in a
// status.
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "crashes/notes.h"
#include "libc/exec.h"
#include "libc/next.h"

namespace simverbs::preload {
namespace {

// Returns `status`. A `pid` of 0 is one that is not known.
int NoteIfKilled(pid_t pid, int status, bool stays = false) {
  if (status != -1 && WIFSIGNALED(status)) NoteChildsDeath(WTERMSIG(status), pid, stays);
  return status;
}

// Makes a call that reaps a child, and returns as that does.
template <typename Wait>
pid_t Reap(int* out, Wait wait) {
  int status = 0;
  const pid_t child = wait(&status);
  if (child <= 0) return child;
  if (out != nullptr) *out = status;
  NoteIfKilled(child, status);
  return child;
}

}  // namespace
}  // namespace simverbs::preload

using simverbs::preload::NoteIfKilled;
using simverbs::preload::Reap;

extern "C" {

pid_t waitpid(pid_t which, int* out, int options) {
  return Reap(out, [&](int* status) { return SIMVERBS_NEXT(waitpid)(which, status, options); });
}

pid_t wait4(pid_t which, int* out, int options, rusage* usage) noexcept {
  return Reap(out,
              [&](int* status) { return SIMVERBS_NEXT(wait4)(which, status, options, usage); });
}

pid_t wait(int* out) { return waitpid(-1, out, 0); }
pid_t wait3(int* out, int options, rusage* usage) noexcept {
  return wait4(-1, out, options, usage);
}
SIMVERBS_ALIAS(__wait, wait);
SIMVERBS_ALIAS(__waitpid, waitpid);

int waitid(idtype_t type, id_t which, siginfo_t* out, int options) {
  siginfo_t info{};
  const int result = SIMVERBS_NEXT(waitid)(type, which, &info, options);
  if (result != 0) return result;
  if (out != nullptr) *out = info;
  if (info.si_pid != 0 && (info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED))
    NoteIfKilled(info.si_pid, W_EXITCODE(0, info.si_status), (options & WNOWAIT) != 0);
  return result;
}

int system(const char* command) {
  simverbs::preload::RestoreRunVariables();
  const int status = SIMVERBS_NEXT(system)(command);
  return command != nullptr ? NoteIfKilled(0, status) : status;
}

int pclose(FILE* stream) { return NoteIfKilled(0, SIMVERBS_NEXT(pclose)(stream)); }

}  // extern "C"
