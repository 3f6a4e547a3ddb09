// Where a thread of a deterministic run is in its program. Each gives nothing for a thread that is
// running.
#pragma once

#include <sys/uio.h>

#include <optional>
#include <string>
#include <vector>

#include "simverbs/channel/calls.h"
#include "simverbs/channel/turns.h"

namespace simverbs::server {

template <typename T>
std::optional<T> ReadFrom(pid_t thread, uint64_t address) {
  T value{};
  const iovec local{&value, sizeof value};
  const iovec remote{reinterpret_cast<void*>(address), sizeof value};
  if (process_vm_readv(thread, &local, 1, &remote, 1, 0) != sizeof value) return std::nullopt;
  return value;
}

channel::CallStack FramesOf(const channel::ThreadSlot& thread);
// The innermost frames that are the program's own.
channel::NameSite SiteOf(const channel::ThreadSlot& thread);

// An indented line for each frame, the innermost first.
std::vector<std::string> StackOf(const channel::ThreadSlot& thread);

struct ThreadPlace {
  std::string call{};     // The library's function that the program has called, if that is known.
  std::string callers{};  // " in submit at app.c:40, from main at app.c:90".
};

ThreadPlace PlaceOf(const channel::ThreadSlot& thread);
// The innermost that is the program's own, and has a name.
std::string FunctionOf(const channel::ThreadSlot& thread);

}  // namespace simverbs::server
