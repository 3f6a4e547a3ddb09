#include "simverbs/ibverbs/backend.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "connection.h"
#include "device_files.h"
#include "listener.h"
#include "results.h"
#include "route.h"
#include "simverbs/cuda/gpus.h"

namespace simverbs::ibverbs {
namespace {

std::chrono::steady_clock::time_point FirstBackendsStart() {
  static const auto start = std::chrono::steady_clock::now();
  return start;
}

class IbvBackend final : public Backend {
 public:
  Time Now() override { return std::chrono::steady_clock::now() - start_; }

  void Wait(Time deadline) override {
    if (const Time now = Now(); now >= next_release_) {
      devices_.ReleaseDeleted();
      next_release_ = now + kReleaseInterval;
    }
    const auto& devices = devices_.open();
    watched_.assign({{cm_.events_fd(), POLLIN, 0},
                     {cm_.connects_fd(), POLLIN, 0},
                     {devices_.wake_fd(), POLLIN, 0}});
    for (const auto& device : devices)
      watched_.insert(watched_.end(),
                      {{device->channel_fd(), POLLIN, 0}, {device->async_fd(), POLLIN, 0}});
    const Duration left = deadline <= Time::zero() || deadline == kNever
                              ? Duration::zero()
                              : std::max(deadline - Now(), Duration::zero());
    const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
    if (ppoll(watched_.data(), watched_.size(), deadline == kNever ? nullptr : &timeout, nullptr) <=
        0)
      return;
    bool has_async_events = watched_[2].revents != 0;
    for (size_t i = 0; i < devices.size(); ++i) {
      if (watched_[2 * i + 3].revents != 0) devices[i]->ReadNotifications();
      if (watched_[2 * i + 4].revents == 0) continue;
      devices[i]->ReadAsyncEvents();
      has_async_events = true;
    }
    if (has_async_events) {
      eventfd_t count = 0;
      eventfd_read(devices_.wake_fd(), &count);
      for (const auto& device : devices) device->DeliverAsyncEvents();
    }
    if (watched_[0].revents != 0) cm_.ReadEvents();
    if (watched_[1].revents != 0) cm_.CollectConnects();
  }

  void EndWait() override { eventfd_write(devices_.wake_fd(), 1); }

  absl::StatusOr<std::vector<Device*>> Devices() override { return devices_.All(); }

  absl::StatusOr<std::vector<Gpu*>> Gpus(GpuKind kind) override {
    return kind == GpuKind::kCuda ? gpus_.All() : Backend::Gpus(kind);
  }

  absl::StatusOr<std::unique_ptr<Listener>> Listen(const SocketAddress& address,
                                                   int backlog) override {
    return IbvListener::Open(cm_, address, backlog);
  }

  absl::StatusOr<std::unique_ptr<Listener>> ListenForDatagrams(const SocketAddress& address,
                                                               int backlog) override {
    return IbvListener::Open(cm_, address, backlog, RDMA_PS_UDP);
  }

  absl::StatusOr<std::unique_ptr<Connection>> Resolve(const SocketAddress& peer,
                                                      const std::optional<SocketAddress>& source,
                                                      Duration timeout) override {
    return ResolveIn(RDMA_PS_TCP, peer, source, timeout);
  }
  absl::StatusOr<std::unique_ptr<Connection>> ResolveForDatagrams(
      const SocketAddress& peer, const std::optional<SocketAddress>& source,
      Duration timeout) override {
    return ResolveIn(RDMA_PS_UDP, peer, source, timeout);
  }

  RouteInfo LookUpRoute(const SocketAddress& peer,
                        const std::optional<SocketAddress>& source) override {
    return TraceRoute(peer, source, devices_, cm_);
  }
  std::optional<uint64_t> LockedMemoryLimit() override { return MemlockLimit(); }

 private:
  absl::StatusOr<std::unique_ptr<Connection>> ResolveIn(rdma_port_space space,
                                                        const SocketAddress& peer,
                                                        const std::optional<SocketAddress>& source,
                                                        Duration timeout) {
    rdma_cm_id* id = nullptr;
    SIMVERBS_ASSIGN_OR_RETURN(id, cm_.CreateId(space));
    std::unique_ptr<Connection> connection = cm_.OwnConnection(id);
    sockaddr_storage from = source.value_or(SocketAddress{}).ToSockaddr();
    sockaddr_storage to = peer.ToSockaddr();
    SIMVERBS_RETURN_IF_ERROR(
        FromMinusOne(rdma_resolve_addr(id, source ? reinterpret_cast<sockaddr*>(&from) : nullptr,
                                       reinterpret_cast<sockaddr*>(&to), TimeoutMs(timeout)),
                     "rdma_resolve_addr"));
    return connection;
  }

  // The kernel gives no event for the deletion of a device that cannot be taken from its users.
  static constexpr Duration kReleaseInterval = std::chrono::seconds(1);

  const std::chrono::steady_clock::time_point start_ = FirstBackendsStart();
  Time next_release_{};
  cuda::GpuList gpus_;
  DeviceList devices_;
  CmChannel cm_{devices_};
  std::vector<pollfd> watched_;
};

}  // namespace

std::unique_ptr<Backend> CreateBackend() { return std::make_unique<IbvBackend>(); }

}  // namespace simverbs::ibverbs
