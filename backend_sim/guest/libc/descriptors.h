// The program's descriptors that stand for something simulated. This follows them through dup, dup2
// and close, and keeps those calls from harming our own socket to the fabric.
//
// A number alone proves nothing: it can be reused by ways that no wrapper sees, and in a child.
// So each use of an entry is checked against the open file's inode. Safe on any thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace simverbs::preload {

struct SimulatedFile {
  enum class Kind : uint8_t { kNone, kCmDevice, kNetlink, kBoundToInterface };

  Kind kind = Kind::kNone;
  uint32_t number = 0;  // The CM's channel, the netlink protocol, or the interface's index.
  // For netlink.
  uint32_t port = 0;
  uint32_t groups = 0;
};

// Nothing unless `fd` is of that kind, and always for our own code. Where it is not, this is quick,
// and safe in a signal handler.
std::optional<SimulatedFile> FindFile(int fd, SimulatedFile::Kind kind);

// Says what `fd` and its duplicates are from now on. False if its number is too high to track.
bool TrackFile(int fd, const SimulatedFile& file);

}  // namespace simverbs::preload
