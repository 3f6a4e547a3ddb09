// A client pages blocks out to a server's memory with WRITE and back in with READ, under a lock
// that it takes with compare-and-swap. The queue pairs are connected by hand, and the server's
// CPU does nothing after that.
#include <algorithm>
#include <cstring>

#include "network.h"

namespace {

using namespace simverbs;
using namespace std::chrono_literals;

// Both buffers start with one word: the lock on the server, an atomic's result on the client.
constexpr uint32_t kWordBytes = 8;
constexpr uint32_t kBlockBytes = 4096;
constexpr uint32_t kBlocks = 16;
constexpr uint64_t kUnlocked = 0;
constexpr uint64_t kClientId = 42;
constexpr Duration kPatience = 5s;

// What one end tells the other out of band: over TCP, say, in a real deployment.
struct Card {
  QpEndpoint endpoint;
  uint64_t address = 0;
  uint32_t rkey = 0;
};

struct Peer : Node {
  absl::Status Create(Backend& host, size_t bytes, Access access) {
    SIMVERBS_RETURN_IF_ERROR(Open(host, bytes, access));
    SIMVERBS_ASSIGN_OR_RETURN(qp, pd->CreateQueuePair({.send_cq = cq.get()}));
    card = {{.gid = gid.gid, .lid = port.lid, .qp_num = qp->number(), .psn = 1000},
            region->iova(),
            region->rkey()};
    return absl::OkStatus();
  }

  absl::Status Connect(const Card& other) {
    return ConnectByHand(*qp, card.endpoint, other.endpoint,
                         {.gid_index = gid.index, .mtu_bytes = port.mtu_bytes});
  }

  std::unique_ptr<QueuePair> qp;
  Card card;
};

class Pager {
 public:
  Pager(Peer& self, const Card& server) : self_(self), server_(server) {}

  std::span<std::byte> page() { return std::span(self_.memory).subspan(kWordBytes); }

  // kWrite pages out, and kRead pages in.
  absl::Status Move(Opcode direction, uint32_t block) {
    SIMVERBS_RETURN_IF_ERROR(Swap(kUnlocked, kClientId));
    SIMVERBS_RETURN_IF_ERROR(
        Do({.opcode = direction,
            .remote_address = server_.address + kWordBytes + uint64_t{block} * kBlockBytes},
           self_.region->Slice(kWordBytes, kBlockBytes)));
    return Swap(kClientId, kUnlocked);
  }

 private:
  // Tries until the lock held `from`.
  absl::Status Swap(uint64_t from, uint64_t to) {
    for (const Time deadline = self_.backend->Now() + kPatience; self_.backend->Now() < deadline;) {
      SIMVERBS_RETURN_IF_ERROR(Do({.opcode = Opcode::kCompareSwap,
                                   .remote_address = server_.address,
                                   .compare_or_add = from,
                                   .swap = to},
                                  self_.region->Slice(0, kWordBytes)));
      if (std::memcmp(self_.memory.data(), &from, kWordBytes) == 0) return absl::OkStatus();
    }
    return absl::DeadlineExceededError("another client holds the lock");
  }

  // Posts one request, and sleeps until it completes.
  absl::Status Do(SendRequest request, const Sge& sge) {
    request.sges = {&sge, 1};
    request.rkey = server_.rkey;
    // Armed before the post, so that the completion cannot come unannounced.
    SIMVERBS_RETURN_IF_ERROR(self_.cq->Arm(Notify::kAny));
    SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(Post(*self_.qp, request).error, "post"));
    const Time deadline = self_.backend->Now() + kPatience;
    Completion completion;
    while (self_.cq->Poll({&completion, 1}) == 0) {
      if (self_.backend->Now() >= deadline) return absl::DeadlineExceededError("no completion");
      self_.backend->Wait(deadline);
    }
    return completion.ok() ? absl::OkStatus()
                           : absl::UnavailableError(std::string(Name(completion.status)));
  }

  Peer& self_;
  Card server_;
};

absl::Status Example(Network& network) {
  Peer server;
  Peer client;
  SIMVERBS_RETURN_IF_ERROR(server.Create(network.AddHost("server"),
                                         kWordBytes + kBlocks * kBlockBytes,
                                         Access::kLocalWrite | kRemoteAccess));
  SIMVERBS_RETURN_IF_ERROR(
      client.Create(network.AddHost("client"), kWordBytes + kBlockBytes, Access::kLocalWrite));
  SIMVERBS_RETURN_IF_ERROR(server.Connect(client.card));
  SIMVERBS_RETURN_IF_ERROR(client.Connect(server.card));

  Pager pager(client, server.card);
  for (uint32_t block = 0; block < kBlocks; ++block) {
    std::ranges::fill(pager.page(), static_cast<std::byte>(block + 1));
    SIMVERBS_RETURN_IF_ERROR(pager.Move(Opcode::kWrite, block));
  }
  for (uint32_t block = 0; block < kBlocks; ++block) {
    SIMVERBS_RETURN_IF_ERROR(pager.Move(Opcode::kRead, block));
    if (std::ranges::count(pager.page(), static_cast<std::byte>(block + 1)) != kBlockBytes)
      return absl::DataLossError("block " + std::to_string(block) + " has changed");
  }
  std::printf("%u blocks of %u bytes went out and came back intact\n", kBlocks, kBlockBytes);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) { return Network::Main(argc, argv, Example); }
