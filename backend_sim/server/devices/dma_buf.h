// The part of a descriptor that a process has registered as a dma-buf, mapped into the server. So
// the process may close the descriptor, and need never map it. Its region owns it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "descriptor.h"
#include "remote_memory.h"

namespace simverbs::server {

// Its addresses are offsets in the file.
class DmaBuf final : public sim::AddressSpace {
 public:
  // `servers` is the server's own memory, and `owners` that of the process; both must outlive it.
  // Null, with errno set, unless those bytes can be mapped.
  static std::shared_ptr<DmaBuf> Map(const Descriptor& file, uint64_t offset, uint64_t length,
                                     bool for_writing, RemoteMemory& servers, RemoteMemory& owners);
  DmaBuf(std::span<std::byte> mapping, uint64_t offset, RemoteMemory& servers, RemoteMemory& owners)
      : mapping_(mapping), offset_(offset), servers_(servers), owners_(owners) {}
  DmaBuf(const DmaBuf&) = delete;
  DmaBuf& operator=(const DmaBuf&) = delete;
  ~DmaBuf() override;

  // The kernel copies, so a file that has been cut short gives an error and no SIGBUS.
  bool Read(uint64_t address, std::span<std::byte> out, uint64_t ahead) override {
    return servers_.Read(InMapping(address), out, ahead);
  }
  bool ReadPayload(uint64_t address, std::span<std::byte> out, uint64_t ahead) override {
    return servers_.ReadPayload(InMapping(address), out, ahead);
  }
  bool Write(uint64_t address, std::span<const std::byte> data, uint64_t ahead) override {
    owners_.CountWrite(data.size());
    return servers_.Write(InMapping(address), data, ahead);
  }

 private:
  uint64_t InMapping(uint64_t address) const {
    return reinterpret_cast<uintptr_t>(mapping_.data()) + (address - offset_);
  }

  const std::span<std::byte> mapping_;
  const uint64_t offset_;  // Of the mapping's first byte.
  RemoteMemory& servers_;
  RemoteMemory& owners_;
};

}  // namespace simverbs::server
