// What verbs_api adds to libibverbs: one post and one poll, on a provider that only echoes.
#include <benchmark/benchmark.h>

#include "heap.h"
#include "queues.h"

namespace simverbs::bench {
namespace {

struct StubProvider {
  StubProvider() {
    context.ops.post_send = [](ibv_qp* /*qp*/, ibv_send_wr* wr, ibv_send_wr** /*bad*/) {
      posted_id = wr->wr_id + wr->sg_list->length + wr->wr.rdma.rkey;
      return 0;
    };
    context.ops.poll_cq = [](ibv_cq* /*cq*/, int /*room*/, ibv_wc* wc) {
      *wc = {};
      wc->wr_id = posted_id;
      return 1;
    };
    qp.context = cq.context = &context;
    qp.qp_type = IBV_QPT_RC;
    benchmark::DoNotOptimize(this);
  }

  static inline uint64_t posted_id = 0;
  ibv_context context{};
  ibv_qp qp{};
  ibv_cq cq{};
};

StubProvider provider;
// Never destroyed, because that would take the stub to the real library.
WorkQueue* const queue = new ibverbs::IbvQp(&provider.qp, {}, nullptr);
CompletionQueue* const completions = new ibverbs::IbvCq(&provider.cq, false);

void Raw(benchmark::State& state) {
  for (uint64_t id = 0; state.KeepRunning(); ++id) {
    ibv_sge sge{0x1000, 64, 1};
    ibv_send_wr wr{};
    wr.wr_id = id;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = IBV_WR_RDMA_WRITE;
    wr.send_flags = IBV_SEND_SIGNALED;
    wr.wr.rdma = {0x2000, 2};
    ibv_send_wr* bad = nullptr;
    ibv_wc wc;
    benchmark::DoNotOptimize(ibv_post_send(&provider.qp, &wr, &bad) +
                             ibv_poll_cq(&provider.cq, 1, &wc));
  }
}

void ThroughTheInterface(benchmark::State& state) {
  Completion completion;
  const uint64_t before = HeapNow().allocations;
  for (uint64_t id = 0; state.KeepRunning(); ++id) {
    const Sge sge{0x1000, 64, 1};
    const SendRequest request{
        .id = id, .opcode = Opcode::kWrite, .sges = {&sge, 1}, .remote_address = 0x2000, .rkey = 2};
    benchmark::DoNotOptimize(Post(*queue, request).posted + completions->Poll({&completion, 1}));
  }
  const uint64_t allocations = HeapNow().allocations - before;
  state.counters["allocations"] = static_cast<double>(allocations);
}

BENCHMARK(Raw);
BENCHMARK(ThroughTheInterface);

}  // namespace
}  // namespace simverbs::bench
