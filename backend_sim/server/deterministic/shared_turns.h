// The memory and the descriptors that every process of a deterministic run inherits.
#pragma once

#include <array>
#include <string>

#include "descriptor.h"
#include "deterministic/name_locks.h"
#include "shared_memory.h"
#include "simverbs/channel/turns.h"

namespace simverbs::server {

// Whether the programs that we start can have the same addresses in every run.
bool CanFixAddresses();

class SharedTurns {
 public:
  // If it cannot be made, ok() is false and errno is set.
  SharedTurns(const std::string& folder, uint64_t seed, uint16_t loopback_net,
              const NameLocks& names);
  bool ok() const {
    return memory_.ok() && doorbell_.valid() && watch_.valid() && folder_.valid() &&
           epoll_tag_.valid() && output_pipes_[0].valid() && output_pipes_[1].valid();
  }

  channel::Turns& operator*() const { return memory_.At<channel::Turns>(); }
  channel::Turns* operator->() const { return &**this; }
  int doorbell() const { return doorbell_.get(); }
  int watch() const { return watch_.get(); }

  // Sets up the slots of a process that we are about to fork. Null if the run has no room.
  channel::ThreadSlot* NewProcess() const;
  // For that child, before its exec.
  void PrepareChild(int placeholders) const;
  // The same, once its stdout and stderr are in place.
  static void PrepareOutput(channel::ProcessSlot& process);

  // Lets a thread that has asked go on.
  static void Release(channel::ThreadSlot& slot,
                      channel::ThreadSlot::State state = channel::ThreadSlot::State::kRunning);
  static void AwaitRelease(channel::ThreadSlot& slot);

 private:
  void ListInheritedFiles() const;

  const SharedMemory memory_{"simverbs-turns", sizeof(channel::Turns)};
  const Descriptor doorbell_;
  const Descriptor watch_;
  const Descriptor folder_;
  const Descriptor epoll_tag_;
  const int names_;
  const std::array<Descriptor, 2> output_pipes_;
};

}  // namespace simverbs::server
