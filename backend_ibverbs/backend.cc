#include "simverbs/ibverbs/backend.h"

#include <poll.h>

#include <algorithm>

#include "backend_ibverbs/connection.h"
#include "backend_ibverbs/device.h"
#include "backend_ibverbs/results.h"
#include "backend_ibverbs/route.h"

namespace simverbs::ibverbs {
namespace {

class IbvBackend final : public Backend {
 public:
  ~IbvBackend() override {
    if (channel_ != nullptr) rdma_destroy_event_channel(channel_);
    devices_.clear();
    if (contexts_ != nullptr) rdma_free_devices(contexts_);
  }

  Time Now() override { return std::chrono::steady_clock::now() - start_; }

  void Wait(Time deadline) override {
    watched_.assign(1, {channel_ != nullptr ? channel_->fd : -1, POLLIN, 0});
    for (const auto& device : devices_)
      watched_.insert(watched_.end(),
                      {{device->channel_fd(), POLLIN, 0}, {device->async_fd(), POLLIN, 0}});
    const Duration left = deadline <= Time::zero() || deadline == kNever
                              ? Duration::zero()
                              : std::max(deadline - Now(), Duration::zero());
    const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
    if (ppoll(watched_.data(), watched_.size(), deadline == kNever ? nullptr : &timeout, nullptr) <=
        0)
      return;
    for (size_t i = 0; i < devices_.size(); ++i) {
      if (watched_[2 * i + 1].revents != 0) devices_[i]->ReadNotifications();
      if (watched_[2 * i + 2].revents != 0) devices_[i]->ReadAsyncEvents();
    }
    if (watched_[0].revents != 0) ReadCmEvents(channel_, find_device_);
  }

  absl::StatusOr<std::vector<Device*>> Devices() override {
    if (contexts_ == nullptr) contexts_ = rdma_get_devices(nullptr);
    for (ibv_context** context = contexts_; context != nullptr && *context != nullptr; ++context)
      DeviceFor(*context);
    if (devices_.empty()) {
      if (contexts_ != nullptr) rdma_free_devices(std::exchange(contexts_, nullptr));
      return ExplainNoDevice(false);
    }
    std::vector<Device*> devices(devices_.size());
    std::transform(devices_.begin(), devices_.end(), devices.begin(),
                   [](const auto& device) { return device.get(); });
    return devices;
  }

  absl::StatusOr<std::unique_ptr<Listener>> Listen(const SocketAddress& address,
                                                   int backlog) override {
    rdma_cm_id* id = nullptr;
    SIMVERBS_ASSIGN_OR_RETURN(id, CreateId());
    std::unique_ptr<Listener> listener = OwnListener(id);
    sockaddr_storage local = address.ToSockaddr();
    SIMVERBS_RETURN_IF_ERROR(
        FromMinusOne(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)), "rdma_bind_addr"));
    SIMVERBS_RETURN_IF_ERROR(FromMinusOne(rdma_listen(id, backlog), "rdma_listen"));
    return listener;
  }

  absl::StatusOr<std::unique_ptr<Connection>> Resolve(const SocketAddress& peer,
                                                      const std::optional<SocketAddress>& source,
                                                      Duration timeout) override {
    rdma_cm_id* id = nullptr;
    SIMVERBS_ASSIGN_OR_RETURN(id, CreateId());
    std::unique_ptr<Connection> connection = OwnConnection(id, find_device_);
    sockaddr_storage from = source.value_or(SocketAddress{}).ToSockaddr();
    sockaddr_storage to = peer.ToSockaddr();
    SIMVERBS_RETURN_IF_ERROR(
        FromMinusOne(rdma_resolve_addr(id, source ? reinterpret_cast<sockaddr*>(&from) : nullptr,
                                       reinterpret_cast<sockaddr*>(&to), TimeoutMs(timeout)),
                     "rdma_resolve_addr"));
    return connection;
  }

  RouteInfo LookUpRoute(const SocketAddress& peer,
                        const std::optional<SocketAddress>& source) override {
    return TraceRoute(peer, source, Devices().value_or(std::vector<Device*>()));
  }
  std::optional<uint64_t> LockedMemoryLimit() override { return MemlockLimit(); }

 private:
  Device* DeviceFor(ibv_context* context) {
    for (const auto& device : devices_) {
      if (device->context() == context) return device.get();
    }
    auto opened = IbvDevice::Open(context);
    return opened.ok() ? devices_.emplace_back(*std::move(opened)).get() : nullptr;
  }

  absl::StatusOr<rdma_cm_id*> CreateId() {
    if (channel_ == nullptr) {
      SIMVERBS_RETURN_IF_ERROR(Devices().status());
      channel_ = rdma_create_event_channel();
      if (channel_ == nullptr)
        return errno == EMFILE || errno == ENOMEM ? LastError("rdma_create_event_channel")
                                                  : ExplainNoDevice(true);
      SIMVERBS_RETURN_IF_ERROR(MakeNonBlocking(channel_->fd));
    }
    rdma_cm_id* id = nullptr;
    SIMVERBS_RETURN_IF_ERROR(
        FromMinusOne(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP), "rdma_create_id"));
    return id;
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const DeviceFinder find_device_ = [this](ibv_context* context) { return DeviceFor(context); };
  ibv_context** contexts_ = nullptr;
  std::vector<std::unique_ptr<IbvDevice>> devices_;
  rdma_event_channel* channel_ = nullptr;
  std::vector<pollfd> watched_;
};

}  // namespace

std::unique_ptr<Backend> CreateBackend() { return std::make_unique<IbvBackend>(); }

}  // namespace simverbs::ibverbs
