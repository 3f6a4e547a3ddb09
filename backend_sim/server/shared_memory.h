// Memory that the fabric shares with processes, through a descriptor. It starts as zeros. Its size
// is sealed, so that no process can cut it short under us.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <cstddef>

#include "descriptor.h"

namespace simverbs::server {

class SharedMemory {
 public:
  // If it cannot be made, ok() is false and errno is set.
  SharedMemory(const char* name, size_t bytes)
      : file_(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)), bytes_(bytes) {
    if (!file_.valid() || ftruncate(fd(), static_cast<off_t>(bytes)) != 0) return;
    fcntl(fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
    start_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory() {
    if (ok()) munmap(start_, bytes_);
  }

  bool ok() const { return start_ != MAP_FAILED; }
  int fd() const { return file_.get(); }
  // Whoever maps it from now on can only read it.
  void MakeReadOnly() const { fcntl(fd(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE); }

  template <typename T>
  T& At(size_t offset = 0) const {
    return *reinterpret_cast<T*>(static_cast<std::byte*>(start_) + offset);
  }

 private:
  const Descriptor file_;
  const size_t bytes_;
  void* start_ = MAP_FAILED;
};

}  // namespace simverbs::server
