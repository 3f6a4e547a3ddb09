#include "fast_register.h"

namespace simverbs::protocol {

void FastRegister::Advance(Time now) {
  while (batches_.room() != 0 && !ShouldStop(report().pings + batches_.rounds_in_flight(), now)) {
    random_ = random_ * 6364136223846793005 + 1442695040888963407;
    const auto size = static_cast<uint32_t>((random_ >> 32) % config().size + 1);
    Binding binding;
    std::array<SendRequest, 2> round = {
        link().Bind(binding, buffers().sink, size, Access::kRemoteRead | Access::kRemoteWrite),
        link().Invalidate(SendFlags::kSignaled)};
    link().Post(round, size);
    batches_.Push({now, 1});
  }
  if (batches_.rounds_in_flight() == 0) EndRun(now);
}

void FastRegister::OnSendCompleted(const Tag& /*tag*/, Time now) {
  latencies().Add(now - batches_.Pop().posted_at);
  CountRounds(1, 0, now);
}

void FastRegisterPeer::Advance(Time now) {
  interrupted() ? End({.message = "stopped"})
                : WakeAt(prober_.Advance(link(), config().timeout, now));
}

}  // namespace simverbs::protocol
