#include "gpus.h"

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "diagnosis.h"

namespace simverbs::protocol {
namespace {

constexpr char kGpuPhase[] = "set up GPU memory";

Ending ExplainNoGpus(const absl::Status& status, GpuKind kind) {
  Ending ending{Outcome::kSetupFailed, "the CUDA driver does not start",
                "Run `nvidia-smi`, and look in the kernel log. After an upgrade, libcuda and the "
                "kernel module differ until a reboot.",
                std::string(status.message()), kGpuPhase};
  const int error = ErrnoOf(status);
  if (error == EOPNOTSUPP) {
    ending.message = "this backend has no such GPUs";
    ending.advice = "Modelled GPUs are for --backend=sim; use --memory cuda.";
  } else if (kind == GpuKind::kModelled) {
    ending.message = "there is no GPU on the simulated host";
    ending.advice = "Give it one, or use --memory host.";
  } else if (error == ENOENT) {
    ending.message = "there is no CUDA driver: no working libcuda.so.1 can be loaded";
    ending.advice =
        "Install NVIDIA's driver; a container needs --gpus all. Without a GPU, use --backend=sim "
        "--memory device, or run under simverbs-run --gpus 1.";
  } else if (error == ENODEV) {
    ending.message = "the CUDA driver finds no GPU";
    ending.advice = "Check `nvidia-smi -L` and CUDA_VISIBLE_DEVICES; a container needs --gpus all.";
  }
  return ending;
}

Ending ExplainNoWay(const DeviceInfo& device, const GpuInfo& gpu, const GpuPath& path) {
  return {Outcome::kUnsupported,
          absl::StrFormat("%s cannot register the memory of %s: %s has no dma-buf support, and the "
                          "module nvidia_peermem is not loaded",
                          device.name, Name(gpu),
                          path.device_takes_dma_buf ? "the GPU's driver" : "the NIC's driver"),
          "dma-buf needs Linux 5.12, a NIC driver that has it, CUDA 11.7, NVIDIA's open kernel "
          "modules and a data-centre GPU. Otherwise run `modprobe nvidia_peermem`, which needs "
          "NVIDIA's own RDMA drivers. Software devices such as rxe and siw can use neither.",
          "", kGpuPhase};
}

// Those that the config allows.
std::variant<std::vector<Gpu*>, Ending> Candidates(Backend& backend, const Config& config) {
  if (const std::string_view why = WhyNotOnGpu(config); !why.empty())
    return Ending{Outcome::kUnsupported, std::string(why), "Use --memory host.", "", kGpuPhase};
  const absl::StatusOr<std::vector<Gpu*>> gpus = backend.Gpus(config.gpu->kind);
  if (!gpus.ok()) return ExplainNoGpus(gpus.status(), config.gpu->kind);
  if (!config.gpu->index) return *gpus;
  if (*config.gpu->index < gpus->size()) return std::vector{(*gpus)[*config.gpu->index]};
  return Ending{Outcome::kSetupFailed,
                absl::StrFormat("there is no GPU %u; the last is %s", *config.gpu->index,
                                Name(gpus->back()->info())),
                "--list-devices shows the GPUs; CUDA_VISIBLE_DEVICES may hide some.", "",
                kGpuPhase};
}

}  // namespace

std::string_view WhyNotOnGpu(const Config& config) {
  if (config.mode == Mode::kWriteLatency)
    return "wlat polls its buffer, and the processor cannot read GPU memory; rlat needs no polling";
  if (config.mode == Mode::kFastRegister || config.server_invalidates || config.read_invalidates ||
      config.memory == MemoryMode::kType1Window || config.memory == MemoryMode::kType2Window)
    return "fr, server_inv, read_inv and mem_mode reg and mw bind windows, which a dma-buf cannot "
           "have";
  if (config.memory == MemoryMode::kOneRegion || config.one_local_key)
    return "mem_mode=dma and local_dma_lkey put the data in one region with the messages, which "
           "the "
           "processor must read";
  return "";
}

std::variant<Gpu*, Ending> ChooseGpu(Backend& backend, Device& device, const Config& config) {
  auto candidates = Candidates(backend, config);
  if (auto* ending = std::get_if<Ending>(&candidates)) return std::move(*ending);
  Gpu* gpu = NearestGpu(device, std::get<std::vector<Gpu*>>(candidates));
  const GpuPath path = device.PathTo(gpu->info());
  if (!path.registration) return ExplainNoWay(device.info(), gpu->info(), path);
  return gpu;
}

std::optional<Ending> CheckGpus(Backend& backend, const Config& config) {
  auto candidates = Candidates(backend, config);
  if (auto* ending = std::get_if<Ending>(&candidates)) return std::move(*ending);
  // Having no device is for the connection to explain.
  std::optional<Ending> objection;
  for (Device* device : backend.Devices().value_or(std::vector<Device*>())) {
    auto chosen = ChooseGpu(backend, *device, config);
    if (std::holds_alternative<Gpu*>(chosen)) return std::nullopt;
    if (!objection) objection = std::get<Ending>(std::move(chosen));
  }
  return objection;
}

Ending ExplainGpuMemory(const absl::Status& status, const GpuInfo& gpu, uint64_t needed_bytes) {
  Ending ending{
      Outcome::kSetupFailed,
      "the memory of " + Name(gpu) + " could not be set up: " + std::string(status.message()),
      "Look in the kernel log, and at `nvidia-smi`.", std::string(status.message()), kGpuPhase};
  const int error = ErrnoOf(status);
  const bool was_registering = absl::StrContains(status.message(), "reg_");
  const uint64_t needed_kib = (needed_bytes + 1023) / 1024;
  const bool is_over_bar = needed_bytes > gpu.bar_bytes.value_or(UINT64_MAX);
  if (!was_registering && error == ENOMEM) {
    ending.message = absl::StrFormat("%s has no room for %u KiB", Name(gpu), needed_kib);
    ending.advice = "`nvidia-smi` shows what holds its memory. Or use a smaller size.";
  } else if (was_registering && (is_over_bar || error == ENOMEM)) {
    ending.message = absl::StrFormat(
        "the BAR of %s is too small%s: %u KiB are to be registered%s", Name(gpu),
        is_over_bar ? "" : ", or full", needed_kib,
        gpu.bar_bytes ? absl::StrFormat(", and it has %u KiB in all", *gpu.bar_bytes / 1024) : "");
    ending.advice =
        "`nvidia-smi -q -d MEMORY` shows how much of BAR1 is in use. Turn on resizable BAR and "
        "above-4G decoding in the firmware, or use a smaller size.";
  } else if (was_registering && error == EFAULT) {
    ending.message = "the NIC's driver could not pin the memory of " + Name(gpu) +
                     ": it gave EFAULT for a device pointer";
    ending.advice =
        "nvidia_peermem must be built against the RDMA drivers that are loaded: install the GPU's "
        "driver again after them. A GeForce card has no GPUDirect RDMA.";
  }
  return ending;
}

}  // namespace simverbs::protocol
