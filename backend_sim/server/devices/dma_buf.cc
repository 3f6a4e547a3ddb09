#include "devices/dma_buf.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <span>

namespace simverbs::server {

std::shared_ptr<DmaBuf> DmaBuf::Map(const Descriptor& file, uint64_t offset, uint64_t length,
                                    bool for_writing, RemoteMemory& servers, RemoteMemory& owners) {
  const auto refuse = [](int error) {
    errno = error;
    return nullptr;
  };
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return refuse(EBADF);
  // A device's file does not tell its size.
  const uint64_t size = S_ISCHR(status.st_mode) ? INT64_MAX : static_cast<uint64_t>(status.st_size);
  if (length == 0 || offset > size || length > size - offset) return refuse(EINVAL);

  const uint64_t start = offset - offset % static_cast<uint64_t>(getpagesize());
  const size_t bytes = offset + length - start;
  void* mapping = mmap(nullptr, bytes, for_writing ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
                       file.get(), static_cast<off_t>(start));
  if (mapping == MAP_FAILED) return refuse(errno == ENODEV ? EINVAL : errno);
  madvise(mapping, bytes, MADV_DONTFORK);
  return std::make_shared<DmaBuf>(std::span(static_cast<std::byte*>(mapping), bytes), start,
                                  servers, owners);
}

DmaBuf::~DmaBuf() {
  servers_.Settle();
  munmap(mapping_.data(), mapping_.size());
}

}  // namespace simverbs::server
