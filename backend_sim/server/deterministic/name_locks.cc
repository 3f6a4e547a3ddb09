#include "deterministic/name_locks.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <utility>

#include "simverbs/server/server.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

// For a run that itself waits for something outside, and for any run.
constexpr Duration kLongestWaitForAStalledRun = std::chrono::seconds(2);
constexpr Duration kLongestWait = std::chrono::minutes(5);

Descriptor OpenSharedFile() {
  Descriptor file(open(Format("/tmp/.simverbs-names-1.%u", geteuid()).c_str(),
                       O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  struct stat status {};
  const bool is_ours = fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
                       status.st_uid == geteuid() && status.st_nlink == 1;
  return is_ours ? std::move(file) : Descriptor();
}

off_t OffsetOfRun(uint32_t run) { return off_t{run} * off_t{sizeof(uint32_t)}; }

}  // namespace

NameLocks::NameLocks() : file_(OpenSharedFile()) {
  if (!TakeRunNumber()) file_ = Descriptor(memfd_create("simverbs-names", MFD_CLOEXEC));
  Publish(kRunning);
}

// A process that has outlived the run would keep the locks.
NameLocks::~NameLocks() {
  struct flock all {
    F_UNLCK, SEEK_SET, 0, 0, 0
  };
  fcntl(file_.get(), F_OFD_SETLK, &all);
}

bool NameLocks::TakeRunNumber() {
  for (uint32_t run = 0; file_.valid() && run < channel::kMaxRuns; ++run) {
    struct flock lock {
      F_WRLCK, SEEK_SET, OffsetOfRun(run), sizeof(uint32_t), 0
    };
    if (fcntl(file_.get(), F_OFD_SETLK, &lock) != 0) continue;
    run_ = run;
    return true;
  }
  return false;
}

void NameLocks::Publish(uint32_t state) {
  if (std::exchange(published_, state) == state) return;
  [[maybe_unused]] const ssize_t size =
      pwrite(file_.get(), &state, sizeof state, OffsetOfRun(run_));
}

uint32_t NameLocks::StateOf(uint32_t run) const {
  uint32_t state = kRunning;
  return pread(file_.get(), &state, sizeof state, OffsetOfRun(run)) > 0 ? state : kRunning;
}

void NameLocks::SetWaitsForOutside(bool waits) {
  waiting_since_.reset();
  Publish(waits ? kWaitsForOutside : kRunning);
}

// Follows the chain of runs that wait for each other. In a cycle, the lowest number gives way.
bool NameLocks::ShouldStopWaiting(uint32_t owner) {
  uint32_t lowest = run_;
  uint32_t next = owner;
  for (uint32_t steps = 0; steps < channel::kMaxRuns && next < channel::kMaxRuns; ++steps) {
    if (next == run_) return lowest == run_;
    lowest = std::min(lowest, next);
    next = StateOf(next);
  }
  const Time now = WallTime();
  if (!waiting_since_) waiting_since_ = owner_last_ran_ = now;
  if (next != kWaitsForOutside) owner_last_ran_ = now;
  return now - owner_last_ran_ > kLongestWaitForAStalledRun || now - *waiting_since_ > kLongestWait;
}

NameLocks::Wait NameLocks::LookAt(channel::NameKey name) {
  struct flock lock = channel::LockOnName(name, F_RDLCK, 0);
  if (fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) {
    SetWaitsForOutside(false);
    return Wait::kOver;
  }
  const auto owner = static_cast<uint32_t>(lock.l_len - 1);
  Publish(owner);
  if (!ShouldStopWaiting(owner)) return Wait::kGoesOn;
  SetWaitsForOutside(false);
  return Wait::kHopeless;
}

std::vector<std::pair<std::string, std::string>> NameLocks::SetAsideLeftovers() {
  std::vector<std::pair<std::string, std::string>> renamed;
  for (const std::string& path : std::exchange(exclusive_names_, {})) {
    if (struct stat status{}; lstat(path.c_str(), &status) != 0) continue;
    const std::string unique = path + Format(".simverbs-%08x", std::random_device()());
    if (renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, unique.c_str(), RENAME_NOREPLACE) == 0)
      renamed.emplace_back(path, unique);
  }
  return renamed;
}

}  // namespace simverbs::server
