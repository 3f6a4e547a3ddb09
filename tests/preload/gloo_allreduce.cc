// Sums a vector over gloo's ibverbs transport. The arguments are the rank, the number of ranks and
// a folder to meet in. Exits 1 on wrong data.
#include <gloo/allreduce_ring.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace {

// gloo's algorithms return before their last send has completed. Sends complete in order, so
// waiting for the barrier's covers them all.
class FinalBarrier : public gloo::BarrierAllToAll {
 public:
  using BarrierAllToAll::BarrierAllToAll;

  void run() override {
    BarrierAllToAll::run();
#ifndef STOCK_BARRIER
    for (const auto& buffer : sendBuffers_) buffer->waitSend();
#endif
  }
};

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  const int rank = std::stoi(argv[1]);
  const int ranks = std::stoi(argv[2]);
  auto device = gloo::transport::ibverbs::CreateDevice({.name = "", .port = 1, .index = 1});
  gloo::rendezvous::FileStore store(argv[3]);
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
  context->connectFullMesh(store, device);

  std::vector<int> values(1 << 16, rank + 1);
  gloo::AllreduceRing<int> sum(context, {values.data()}, static_cast<int>(values.size()));
  FinalBarrier barrier(context);
  sum.run();
  barrier.run();
  std::printf("the sum is %d\n", values.back());
  std::fflush(stdout);
  // No destructor may run: gloo destroys a QP without waiting for its own thread to stop using it.
  std::_Exit(std::ranges::count(values, ranks * (ranks + 1) / 2) == std::ssize(values) ? 0 : 1);
}
