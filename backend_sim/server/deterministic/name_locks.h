// This run's share of the locks on file names, which channel/name_locks.h describes. The processes
// take the locks themselves. This class decides how long one of them waits for another run's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "descriptor.h"
#include "simverbs/channel/name_locks.h"
#include "simverbs/time.h"

namespace simverbs::server {

class NameLocks {
 public:
  enum class Wait { kOver, kGoesOn, kHopeless };

  // If the shared file cannot be used, the run gets one of its own, and so never waits.
  NameLocks();
  NameLocks(const NameLocks&) = delete;
  NameLocks& operator=(const NameLocks&) = delete;
  ~NameLocks();

  int fd() const { return file_.get(); }
  uint32_t run() const { return run_; }

  // Call it repeatedly while a process waits for that name. The wait is hopeless if the runs wait
  // for each other, or if the other one may be waiting for this one in some way that we cannot see.
  Wait LookAt(channel::NameKey name);
  // Tells the other runs whether this one waits for a pipe, a lock or a debugger.
  void SetWaitsForOutside(bool waits);

  // A process has made this path, with a call that fails if it exists.
  void NoteExclusiveName(const std::string& path) { exclusive_names_.push_back(path); }
  // Gives those that are still there a unique ending, so that the next run can make them again.
  // Returns the old and the new path of each.
  std::vector<std::pair<std::string, std::string>> SetAsideLeftovers();

 private:
  // Any smaller value is the number of the run that it waits for.
  static constexpr uint32_t kRunning = channel::kMaxRuns;
  static constexpr uint32_t kWaitsForOutside = channel::kMaxRuns + 1;

  bool TakeRunNumber();
  void Publish(uint32_t state);
  uint32_t StateOf(uint32_t run) const;
  bool ShouldStopWaiting(uint32_t owner);

  Descriptor file_;
  uint32_t run_ = 0;
  std::optional<uint32_t> published_;
  std::optional<Time> waiting_since_;
  Time owner_last_ran_{};
  std::vector<std::string> exclusive_names_;
};

}  // namespace simverbs::server
