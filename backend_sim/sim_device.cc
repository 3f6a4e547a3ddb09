#include "backend_sim/sim_device.h"

#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

// A destructor cannot refuse. So where the core answers EBUSY it has reported the misuse, and the
// object stays behind as a leak, as it would on hardware.

class SimRegion final : public Region {
 public:
  SimRegion(Core& core, Key& key)
      : Region({key.memory, key.length}, key.iova, key.key, RkeyOf(key), RegionRef{key.handle}),
        core_(core),
        key_(key) {}
  ~SimRegion() override {
    if (DestroyKey(core_, key_) == 0) return;
    // Hardware would keep the pages pinned; here the caller is about to free them.
    RevokeWindows(core_, key_);
    DestroyKey(core_, key_);
  }

 private:
  Core& core_;
  Key& key_;
};

class SimWindow final : public Window {
 public:
  SimWindow(Core& core, Key& key)
      : Window(key.key, WindowRef{key.handle}), core_(core), key_(key) {}
  ~SimWindow() override { DestroyKey(core_, key_); }

 private:
  Core& core_;
  Key& key_;
};

class SimAddress final : public AddressHandle {
 public:
  SimAddress(Core& core, Address& address) : core_(core), address_(address) {}
  ~SimAddress() override { DestroyAddress(core_, address_); }

  AddressRef ref() const override { return AddressRef{address_.handle}; }

 private:
  Core& core_;
  Address& address_;
};

class SimCq final : public CompletionQueue {
 public:
  SimCq(Core& core, Cq& cq) : core_(core), cq_(cq) { cq.owner = static_cast<EventSource*>(this); }
  ~SimCq() override {
    cq_.owner = nullptr;
    DestroyCq(core_, cq_);
  }

  Cq& cq() { return cq_; }
  uint32_t entries() const override { return cq_.entries; }
  size_t Poll(std::span<Completion> out) override { return PollCq(cq_, out); }
  absl::Status Arm(Notify notify) override {
    const int error = ArmCq(core_, cq_, notify == Notify::kSolicited);
    if (error == 0) return absl::OkStatus();
    return ErrnoStatus(error, cq_.has_channel
                                  ? "req_notify_cq"
                                  : "req_notify_cq on a CQ that has no completion channel");
  }

 private:
  Core& core_;
  Cq& cq_;
};

class SimSrq final : public SharedReceiveQueue {
 public:
  SimSrq(Core& core, Srq& srq) : core_(core), srq_(srq) {
    srq.owner = static_cast<EventSource*>(this);
  }
  ~SimSrq() override {
    srq_.owner = nullptr;
    DestroySrq(core_, srq_);
  }

  Srq& srq() { return srq_; }
  PostResult PostReceive(std::span<const ReceiveRequest> requests) override {
    return sim::PostReceive(core_, srq_, requests);
  }
  absl::Status ArmLimit(uint32_t limit) override {
    return ErrnoStatus(ArmSrq(core_, srq_, limit), "modify_srq");
  }
  absl::StatusOr<uint32_t> QueryLimit() override { return srq_.limit; }

 private:
  Core& core_;
  Srq& srq_;
};

class SimQp final : public QueuePair {
 public:
  SimQp(Core& core, Qp& qp) : core_(core), qp_(qp) { qp.owner = static_cast<EventSource*>(this); }
  ~SimQp() override { DestroyQp(core_, qp_); }

  Qp& qp() { return qp_; }
  uint32_t number() const override { return qp_.number; }
  QpCapacity capacity() const override { return qp_.capacity; }
  bool has_srq() const override { return qp_.srq != nullptr; }
  bool PlacesInOrder(Opcode /*opcode*/) const override { return true; }
  PostResult PostSend(std::span<const SendRequest> requests) override {
    return sim::PostSend(core_, qp_, requests);
  }
  PostResult PostReceive(std::span<const ReceiveRequest> requests) override {
    return sim::PostReceive(core_, qp_, requests);
  }
  absl::Status Modify(const QpAttributes& change) override {
    return ErrnoStatus(ModifyQp(core_, qp_, change), "modify_qp");
  }
  absl::StatusOr<QpAttributes> Query() override { return QueryQp(qp_); }

 private:
  Core& core_;
  Qp& qp_;
};

template <typename Interface, typename Wrapper, typename T>
absl::StatusOr<std::unique_ptr<Interface>> Wrap(Core& core, Made<T> made, const char* call) {
  if (made.object == nullptr) return ErrnoStatus(made.error, call);
  return std::unique_ptr<Interface>(std::make_unique<Wrapper>(core, *made.object));
}

class SimPd final : public ProtectionDomain {
 public:
  SimPd(Core& core, Pd& pd) : core_(core), pd_(pd) {}
  ~SimPd() override { DestroyPd(core_, pd_); }

  absl::StatusOr<std::unique_ptr<Region>> Register(std::span<std::byte> bytes,
                                                   Access access) override {
    return Wrap<Region, SimRegion>(core_, RegisterRegion(core_, pd_, bytes, access, std::nullopt),
                                   "reg_mr");
  }
  absl::StatusOr<std::unique_ptr<Window>> CreateWindow(WindowType type) override {
    return Wrap<Window, SimWindow>(core_, AllocateWindow(core_, pd_, type), "alloc_mw");
  }
  absl::StatusOr<std::unique_ptr<SharedReceiveQueue>> CreateSharedReceiveQueue(
      uint32_t depth, uint32_t sges) override {
    return Wrap<SharedReceiveQueue, SimSrq>(core_, CreateSrq(core_, pd_, depth, sges),
                                            "create_srq");
  }

  absl::StatusOr<std::unique_ptr<AddressHandle>> CreateAddressHandle(const Path& path) override {
    const bool no_gid =
        pd_.host->config.link_layer == LinkLayer::kEthernet && path.gid.value_or(Gid{}) == Gid{};
    return Wrap<AddressHandle, SimAddress>(
        core_, CreateAddress(core_, pd_, path),
        no_gid ? "create_ah with a missing or all-zero GID on RoCE" : "create_ah");
  }

  absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(const QpOptions& options) override {
    const auto core_cq = [](CompletionQueue* cq) {
      return cq != nullptr ? &static_cast<SimCq*>(cq)->cq() : nullptr;
    };
    const QpSetup setup{
        .type = options.type,
        .send_cq = core_cq(options.send_cq),
        .receive_cq = core_cq(options.receive_cq != nullptr ? options.receive_cq : options.send_cq),
        .srq = options.srq != nullptr ? &static_cast<SimSrq*>(options.srq)->srq() : nullptr,
        .capacity = options.capacity};
    return Wrap<QueuePair, SimQp>(core_, CreateQp(core_, pd_, setup), "create_qp");
  }

 private:
  Core& core_;
  Pd& pd_;
};

}  // namespace

Qp& CoreQp(QueuePair& qp) { return static_cast<SimQp&>(qp).qp(); }

SimDevice::SimDevice(Core& core, Host& host)
    : core_(core),
      host_(host),
      info_{.name = host.config.device, .guid = host.guid, .limits = host.config.limits} {}

absl::StatusOr<PortInfo> SimDevice::QueryPort(uint8_t port) {
  if (port != 1) return ErrnoStatus(EINVAL, "query_port");
  return sim::QueryPort(host_);
}

absl::StatusOr<std::vector<GidEntry>> SimDevice::QueryGids(uint8_t port) {
  if (port != 1) return ErrnoStatus(EINVAL, "query_gid");
  const bool roce = host_.config.link_layer == LinkLayer::kEthernet;
  std::vector<GidEntry> entries;
  entries.reserve(host_.gids.size());
  for (const Gid& gid : host_.gids)
    entries.push_back({static_cast<uint8_t>(entries.size()), gid,
                       roce ? GidType::kRoceV2 : GidType::kInfiniBand, roce ? "eth0" : ""});
  return entries;
}

absl::StatusOr<std::vector<uint16_t>> SimDevice::QueryPkeys(uint8_t port) {
  if (port != 1) return ErrnoStatus(EINVAL, "query_pkey");
  return std::vector<uint16_t>{0xffff};
}

absl::StatusOr<std::unique_ptr<ProtectionDomain>> SimDevice::CreateProtectionDomain() {
  return Wrap<ProtectionDomain, SimPd>(core_, AllocatePd(core_, host_), "alloc_pd");
}

absl::StatusOr<std::unique_ptr<CompletionQueue>> SimDevice::CreateCompletionQueue(
    const CqOptions& options) {
  return Wrap<CompletionQueue, SimCq>(
      core_, CreateCq(core_, host_, options.entries, options.channel), "create_cq");
}

}  // namespace simverbs::sim
