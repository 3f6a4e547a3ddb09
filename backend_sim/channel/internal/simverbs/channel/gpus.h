// The modelled GPUs of simverbs-run --gpus: what they are like, and how our libcuda.so.1 reaches
// their memory, which the preload library keeps for each process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "simverbs/channel/codec.h"

namespace simverbs::channel {

inline constexpr uint32_t kMaxGpus = 16;
inline constexpr uint64_t kGpuBytes = uint64_t{16} << 30;
inline constexpr uint64_t kGpuPageBytes = 65536;

// Those of each host.
struct GpuSettings {
  uint32_t count = 0;
  bool dma_buf = true;
  bool peermem = false;
  uint64_t bar_bytes = kGpuBytes;
  SIMVERBS_FIELDS(count, dma_buf, peermem, bar_bytes)
};

// Safe on any thread.
class ModelledGpus {
 public:
  struct Allocation {
    uint64_t address = 0;
    uint64_t bytes = 0;  // As it was asked for. It takes whole pages.
    uint32_t gpu = 0;
    uint64_t id = 0;  // No other has had it.
  };

  virtual ~ModelledGpus() = default;

  // "5100:01:01.0", for each GPU.
  virtual std::vector<std::string> BusIds() = 0;
  virtual bool HasDmaBuf() = 0;
  virtual uint64_t FreeBytes(uint32_t gpu) = 0;

  // The address is one that the processor cannot touch. Nothing if there is no room.
  virtual std::optional<uint64_t> Allocate(uint32_t gpu, uint64_t bytes) = 0;
  // False unless an allocation starts there.
  virtual bool Free(uint64_t address) = 0;
  virtual std::optional<Allocation> Find(uint64_t address) = 0;

  // Where a copy finds those bytes, once all that adapters have written is visible. An address that
  // is not a GPU's stands for itself. Null if they are not within one allocation.
  virtual std::byte* Reach(uint64_t address, uint64_t bytes) = 0;
  // As a call that waits for the GPU does.
  virtual void Synchronize() = 0;
  // A descriptor for ibv_reg_dmabuf_mr in this process; -1 unless those are whole pages of the
  // processor's, within one allocation.
  virtual int ExportDmaBuf(uint64_t address, uint64_t bytes) = 0;

  virtual void ReportMisuse(const std::string& text) = 0;
};

}  // namespace simverbs::channel

extern "C" simverbs::channel::ModelledGpus* simverbs_gpus();
