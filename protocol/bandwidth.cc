#include "bandwidth.h"

#include <algorithm>

namespace simverbs::protocol {
namespace {

constexpr uint32_t kLongestChain = 16;

}  // namespace

Bandwidth::Bandwidth(const MachineContext& context)
    : TestMachine(context, context.config.role == Role::kServer || context.config.duplex
                               ? Access::kRemoteWrite
                               : Access::kNone),
      batches_(context.config.tx_depth) {}

uint64_t Bandwidth::WritesToBegin(Time now) {
  const uint64_t begun = report().pings + batches_.rounds_in_flight();
  const uint64_t count = hello().count;
  const bool stop =
      is_client() ? ShouldStop(begun, now)
                  : !config().duplex || (farewell() && (count == 0 || farewell()->rounds < count));
  return stop ? 0 : count == 0 ? UINT64_MAX : count - begun;
}

bool Bandwidth::RunRounds(Time now) {
  // Short enough that the queue stays full while one chain's completion is on its way.
  const uint32_t chain_length = std::clamp(config().tx_depth / 4, 1U, kLongestChain);
  const Sge sge = buffers().source.Slice(0, report().size);
  while (const auto count = static_cast<uint32_t>(
             std::min<uint64_t>({WritesToBegin(now), batches_.room(), chain_length}))) {
    std::array<SendRequest, kLongestChain> chain;
    SendRequest write = Rdma(Opcode::kWrite, sge);
    chain[count - 1] = write;
    write.flags = SendFlags::kNone;
    std::fill_n(chain.begin(), count - 1, write);
    link().Post({chain.data(), count}, sge.length);
    batches_.Push({now, count});
  }
  return batches_.rounds_in_flight() != 0;
}

void Bandwidth::OnRoundCompleted(const Tag& tag, Time now) {
  const Batches::Batch batch = batches_.Pop();
  const uint64_t bytes = uint64_t{batch.rounds} * tag.length;
  report().stats.write_msgs += batch.rounds;
  report().stats.write_bytes += bytes;
  latencies().Add(now - batch.posted_at);
  CountRounds(batch.rounds, bytes, now);
}

std::optional<Ending> Bandwidth::CheckAtEnd() {
  const bool written_to = (!is_client() || config().duplex) && farewell()->rounds != 0;
  if (!validating() || !written_to) return std::nullopt;
  return Download(buffers().sink) ? Compare(source(), sink()) : report().ending;
}

}  // namespace simverbs::protocol
