// ibv_reg_mr in a process that has many mappings. Run it under simverbs-run.
#include <benchmark/benchmark.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>

namespace {

void RegisterAmongMappings(benchmark::State& state) {
  constexpr size_t kPage = 4096;
  const auto mappings = static_cast<size_t>(state.range(0));
  auto* pages = static_cast<char*>(
      mmap(nullptr, mappings * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // Neighbours with different rights stay apart.
  for (size_t i = 0; i + 1 < mappings; i += 2) mprotect(pages + i * kPage, kPage, PROT_READ);
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = ibv_open_device(devices[0]);
  ibv_pd* pd = ibv_alloc_pd(context);
  for ([[maybe_unused]] const auto iteration : state)
    ibv_dereg_mr(
        ibv_reg_mr(pd, pages + (mappings - 1) * kPage, kPage, int{IBV_ACCESS_LOCAL_WRITE}));
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  munmap(pages, mappings * kPage);
}
BENCHMARK(RegisterAmongMappings)->Arg(500)->Arg(5000)->UseRealTime();

}  // namespace
