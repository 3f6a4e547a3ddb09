// Nodes join a manager, learn of each other from it, and then greet each other, all in UD
// messages. Each member has a control and a data queue pair, fed by one shared receive queue.
// Datagrams can be lost, so a node says its piece again on every tick.
#include <algorithm>
#include <bitset>
#include <cstring>

#include "network.h"

namespace {

using namespace simverbs;
using namespace std::chrono_literals;

constexpr uint32_t kNodes = 4;
constexpr uint32_t kManager = kNodes;
constexpr uint32_t kQkey = 0x1234;
constexpr uint32_t kReceives = 32;

struct Contact {
  Gid gid{};
  uint32_t lid = 0;
  uint32_t control_qp = 0;
  uint32_t data_qp = 0;
};

// Sent as it lies in memory, which is fine among machines of one kind.
struct Message {
  enum Kind : uint32_t { kJoin, kRoster, kHello };

  Kind kind = kJoin;
  uint32_t sender = 0;
  std::array<Contact, kNodes + 1> roster{};
};

// A UD receive starts with room for the global route header.
constexpr uint32_t kSlotBytes = kGrhBytes + sizeof(Message);

class Member : Node {
 public:
  absl::Status Start(Backend& host, uint32_t number, const Contact& manager) {
    number_ = number;
    SIMVERBS_RETURN_IF_ERROR(Open(host, size_t{kReceives} * kSlotBytes, Access::kLocalWrite));
    SIMVERBS_ASSIGN_OR_RETURN(srq_, pd->CreateSharedReceiveQueue(kReceives, 1));
    for (uint32_t slot = 0; slot < kReceives; ++slot) SIMVERBS_RETURN_IF_ERROR(Repost(slot));
    for (std::unique_ptr<QueuePair>* qp : {&control_, &data_}) {
      SIMVERBS_ASSIGN_OR_RETURN(
          *qp,
          pd->CreateQueuePair({.type = QpType::kDatagram,
                               .send_cq = cq.get(),
                               .srq = srq_.get(),
                               .capacity = {.send_depth = 64, .inline_bytes = sizeof(Message)}}));
      SIMVERBS_RETURN_IF_ERROR(ActivateDatagram(**qp, 1, kQkey));
    }
    roster_[kManager] = manager;
    roster_[number] = {gid.gid, port.lid, control_->number(), data_->number()};
    return absl::OkStatus();
  }

  const Contact& contact() const { return roster_[number_]; }
  size_t heard() const { return heard_.count(); }

  absl::Status Tick() {
    backend->Wait(backend->Now() + 1ms);
    for (Completion completion; cq->Poll({&completion, 1}) == 1;) {
      if (!completion.ok()) return absl::UnavailableError(std::string(Name(completion.status)));
      if (completion.opcode == CompletionOpcode::kReceive)
        SIMVERBS_RETURN_IF_ERROR(Receive(completion));
    }
    if (number_ == kManager) return absl::OkStatus();
    if (!joined_) return Send(Message::kJoin, kManager);
    for (uint32_t other = 0; other < kNodes; ++other) {
      if (other != number_) SIMVERBS_RETURN_IF_ERROR(Send(Message::kHello, other));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Repost(uint64_t slot) {
    const Sge sge = region->Slice(slot * kSlotBytes, kSlotBytes);
    const ReceiveRequest request{slot, {&sge, 1}};
    return ErrnoStatus(srq_->PostReceive({&request, 1}).error, "post a receive");
  }

  absl::Status Receive(const Completion& completion) {
    Message message;
    std::memcpy(&message, &memory[completion.id * kSlotBytes + kGrhBytes], sizeof message);
    SIMVERBS_RETURN_IF_ERROR(Repost(completion.id));
    // Anyone can send a datagram.
    if (completion.length != kSlotBytes || message.sender > kManager) return absl::OkStatus();
    if (message.kind == Message::kRoster && !std::exchange(joined_, true)) roster_ = message.roster;
    if (message.sender != kManager) heard_.set(message.sender);
    if (message.kind != Message::kJoin || number_ != kManager) return absl::OkStatus();
    roster_[message.sender] = message.roster[message.sender];
    return heard_.all() ? Send(Message::kRoster, message.sender) : absl::OkStatus();
  }

  absl::Status Send(Message::Kind kind, uint32_t to) {
    const Contact& other = roster_[to];
    if (!addresses_[to]) {
      SIMVERBS_ASSIGN_OR_RETURN(addresses_[to],
                                pd->CreateAddressHandle({.gid = other.gid,
                                                         .lid = static_cast<uint16_t>(other.lid),
                                                         .source_gid_index = gid.index}));
    }
    const bool data = kind == Message::kHello;
    const Message message{kind, number_, roster_};
    const Destination destination{addresses_[to]->ref(), data ? other.data_qp : other.control_qp,
                                  kQkey};
    const SendRequest request{.flags = SendFlags::kInline | SendFlags::kSignaled,
                              .inline_data = std::as_bytes(std::span(&message, 1)),
                              .destination = &destination};
    return ErrnoStatus(Post(data ? *data_ : *control_, request).error, "post a send");
  }

  uint32_t number_ = 0;
  bool joined_ = false;
  std::bitset<kNodes> heard_;
  std::array<Contact, kNodes + 1> roster_{};
  std::array<std::unique_ptr<AddressHandle>, kNodes + 1> addresses_;
  std::unique_ptr<SharedReceiveQueue> srq_;
  std::unique_ptr<QueuePair> control_;
  std::unique_ptr<QueuePair> data_;
};

absl::Status Example(Network& network) {
  Member manager;
  std::array<Member, kNodes> nodes;
  SIMVERBS_RETURN_IF_ERROR(manager.Start(network.AddHost("manager"), kManager, {}));
  // The manager's contact is all that a node knows at first.
  for (uint32_t i = 0; i < kNodes; ++i)
    SIMVERBS_RETURN_IF_ERROR(
        nodes[i].Start(network.AddHost("node" + std::to_string(i)), i, manager.contact()));

  const auto lonely = [](const Member& node) { return node.heard() < kNodes - 1; };
  for (int tick = 0; std::ranges::any_of(nodes, lonely); ++tick) {
    if (tick == 1000) return absl::DeadlineExceededError("the cluster did not form");
    SIMVERBS_RETURN_IF_ERROR(manager.Tick());
    for (Member& node : nodes) SIMVERBS_RETURN_IF_ERROR(node.Tick());
  }
  for (uint32_t i = 0; i < kNodes; ++i)
    std::printf("node%u heard from %zu others\n", i, nodes[i].heard());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) { return Network::Main(argc, argv, Example); }
