// A device over a context that librdmacm owns, with one completion channel for all of its CQs.
#pragma once

#include <infiniband/verbs.h>

#include "simverbs/device.h"

namespace simverbs::ibverbs {

class IbvDevice final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<IbvDevice>> Open(ibv_context* context);
  IbvDevice(ibv_context* context, ibv_comp_channel* channel, DeviceInfo info, bool soft_roce)
      : context_(context), channel_(channel), info_(std::move(info)), soft_roce_(soft_roce) {}
  ~IbvDevice() override { ibv_destroy_comp_channel(channel_); }

  ibv_context* context() const { return context_; }
  // Both are -1 once the device has gone, which poll takes as nothing to watch.
  int async_fd() const { return gone_ ? -1 : context_->async_fd; }
  int channel_fd() const { return gone_ ? -1 : channel_->fd; }
  void ReadAsyncEvents();
  void ReadNotifications();

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<PortInfo> QueryPort(uint8_t port) override;
  absl::StatusOr<std::vector<GidEntry>> QueryGids(uint8_t port) override;
  absl::StatusOr<std::vector<uint16_t>> QueryPkeys(uint8_t port) override;
  absl::StatusOr<std::unique_ptr<ProtectionDomain>> CreateProtectionDomain() override;
  absl::StatusOr<std::unique_ptr<CompletionQueue>> CreateCompletionQueue(
      const CqOptions& options) override;

 private:
  void AfterFailedRead();

  ibv_context* context_;
  ibv_comp_channel* channel_;
  DeviceInfo info_;
  bool soft_roce_;
  bool gone_ = false;
};

ibv_pd* RawPd(ProtectionDomain& pd);
absl::Status MakeNonBlocking(int fd);

}  // namespace simverbs::ibverbs
