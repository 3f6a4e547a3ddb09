#include <unistd.h>

#include <csignal>

#include "simverbs/server/process_control.h"

namespace simverbs::server {
namespace {

class KernelsControl final : public ProcessControl {
 public:
  pid_t Fork(const std::string& /*name*/) override { return fork(); }
  void BeforeExec(const std::string& /*program*/) override {}
  void NoteFailedExec() override {}
  void Signal(pid_t pid, int signal) override { kill(pid, signal); }
  void NoteOutsideSignal(const std::string& /*name*/) override {}
  int IdOf(pid_t pid) const override { return pid; }
  bool is_deadlocked() const override { return false; }
  Duration real_time() const override { return {}; }
  void LimitRealTime(Duration /*limit*/) override {}
};

}  // namespace

ProcessControl& WallClockControl() {
  static KernelsControl control;
  return control;
}

}  // namespace simverbs::server
