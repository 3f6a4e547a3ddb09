// How simverbs-run starts, signals and times the processes of a run. There is one implementation
// for each clock: WallClockControl leaves it all to the kernel, and a DeterministicRun keeps its
// scheduler in step.
#pragma once

#include <sys/types.h>

#include <string>

#include "simverbs/time.h"

namespace simverbs::server {

class ProcessControl {
 public:
  // As fork(2). The child must call BeforeExec, and then exec or exit. A schedule knows it by
  // `name`.
  virtual pid_t Fork(const std::string& name) = 0;
  virtual void BeforeExec(const std::string& program) = 0;
  virtual void NoteFailedExec() = 0;

  // As kill(2).
  virtual void Signal(pid_t pid, int signal) = 0;
  // We have got that signal, and so may every process in our group.
  virtual void NoteOutsideSignal(const std::string& name) = 0;
  // The id that the run's processes know that one by.
  virtual int IdOf(pid_t pid) const = 0;

  // Whether every thread is known to wait, with nothing left that could end any wait.
  virtual bool is_deadlocked() const = 0;
  // The real time that the run has used, against which virtual time is watched. It leaves out the
  // time for which the run was stopped, or waited for a reader of its output or for another run. It
  // stays 0 under a debugger, and on the wall clock, where time cannot stand still.
  virtual Duration real_time() const = 0;
  // Server::Serve returns at once from then on, until this is called again.
  virtual void LimitRealTime(Duration limit) = 0;

 protected:
  ~ProcessControl() = default;
};

// It has no state, and lasts as long as the program.
ProcessControl& WallClockControl();

}  // namespace simverbs::server
