// Anything in the memory by which the processes of a deterministic run take turns. The server must
// answer or refuse each request, and never crash.
//
// Most bytes would name no open file, so the fields of a FileCall are mostly small numbers, and its
// addresses mostly those of the run.
#include <fuzzer/FuzzedDataProvider.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "deterministic/modelled_files.h"
#include "deterministic/requests.h"
#include "deterministic/socket_calls.h"
#include "shared_memory.h"

namespace simverbs::server {
namespace {

constexpr scheduler::ThreadId kThreads = 3;

linux_model::Ip AddressOf(uint8_t host) {
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, static_cast<uint8_t>(host + 1)};
}

template <typename T>
T MostlyBelow(FuzzedDataProvider& input, uint8_t bound) {
  const auto byte = input.ConsumeIntegral<uint8_t>();
  return byte < 240 ? static_cast<T>(byte % bound) : input.ConsumeIntegral<T>();
}

void Scribble(FuzzedDataProvider& input, void* start, size_t size) {
  for (int left = input.ConsumeIntegralInRange(0, 3); left != 0; --left)
    static_cast<uint8_t*>(start)[input.ConsumeIntegralInRange<size_t>(0, size - 1)] =
        input.ConsumeIntegral<uint8_t>();
}

void MakeFileCall(FuzzedDataProvider& input, channel::FileCall& call) {
  std::memset(static_cast<void*>(&call), 0, offsetof(channel::FileCall, control));
  call.kind = static_cast<channel::FileCall::Kind>(MostlyBelow<uint32_t>(input, 20));
  call.file = MostlyBelow<uint32_t>(input, 4) +
              (input.ConsumeIntegral<uint8_t>() < 32 ? channel::kMaxFiles : 0);
  call.epoll = channel::kMaxFiles + MostlyBelow<uint16_t>(input, 2);
  call.host = MostlyBelow<uint32_t>(input, 3);
  call.level = MostlyBelow<int32_t>(input, 8);
  call.option = MostlyBelow<int32_t>(input, 24);
  call.flags = MostlyBelow<int32_t>(input, 4);
  call.size = MostlyBelow<uint32_t>(input, 32);
  call.is_read_or_write = call.skips_outside_check = 1;
  call.time = Duration(MostlyBelow<int64_t>(input, 100));
  call.period = Duration(MostlyBelow<int64_t>(input, 2));
  const linux_model::Ip ip = input.PickValueInArray(
      {linux_model::kAnyIpv4, linux_model::kLoopbackIpv4, AddressOf(0), AddressOf(1)});
  PutSocketAddress({ip, MostlyBelow<uint16_t>(input, 3)}, input.ConsumeBool(), call);
  Scribble(input, &call, offsetof(channel::FileCall, control));
  Scribble(input, call.bytes.data(), sizeof(channel::EpollEvent));
}

class Run {
 public:
  explicit Run(channel::Turns& turns) : turns_(turns) {
    for (scheduler::ThreadId thread = 0; thread < kThreads; ++thread) scheduler_.Add(thread, 0);
  }

  void Step(FuzzedDataProvider& input) {
    const auto thread = input.ConsumeIntegralInRange<scheduler::ThreadId>(0, kThreads - 1);
    const auto choice = input.ConsumeIntegral<uint8_t>() % 8;
    if (choice == 0) {
      ServeRequest(input, thread);
    } else if (choice == 1 && !placeholders_.empty()) {
      placeholders_[input.ConsumeIntegralInRange<size_t>(0, placeholders_.size() - 1)] =
          Descriptor();
    } else {
      MakeFileCall(input, turns_.file_call);
      files_.Answer(thread, turns_.file_call);
      TakePlaceholder();
    }
    const Duration offset = std::chrono::seconds(input.ConsumeBool() ? 0 : 1);
    turns_.now = Time(static_cast<int64_t>(MostlyBelow<uint64_t>(input, 200) + offset.count()));
    scheduler_.AdvanceTo(ReadTime(turns_, scheduler_.now()));
    files_.CatchUp();
  }

 private:
  static linux_model::Hosts TwoHosts() {
    linux_model::Hosts hosts;
    for (const uint8_t host : {uint8_t{0}, uint8_t{1}}) hosts.AddAddress(host, AddressOf(host));
    return hosts;
  }

  void TakePlaceholder() {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{nullptr, 0, nullptr, 0, control.data(), control.size(), 0};
    if (recvmsg(files_.placeholders().receiver(), &message, MSG_DONTWAIT) < 0) return;
    int fd = -1;
    std::memcpy(&fd, control.data() + CMSG_LEN(0), sizeof fd);
    placeholders_.emplace_back(fd);
  }

  void ServeRequest(FuzzedDataProvider& input, scheduler::ThreadId thread) {
    channel::ThreadSlot& slot = turns_.threads[thread];
    slot.request = {.kind = channel::Request::Kind::kWait, .count = MostlyBelow<int32_t>(input, 3)};
    Scribble(input, &slot.request, sizeof slot.request);
    Scribble(input, turns_.awaited_files.data(), 2 * sizeof(channel::AwaitedFile));
    const std::optional<channel::Request> request = ReadRequest(slot);
    if (!request) return;
    if (request->signal != 0) scheduler_.OnSignal(scheduler_.ThreadsOf(0), request->signal, false);
    if (request->kind != channel::Request::Kind::kWait) {
      scheduler_.WakeFutex(request->wait.futex, request->count, request->wait.bitset);
      scheduler_.RequeueFutex(request->wait.futex, request->requeue_to, request->requeue_count);
      return;
    }
    files_.OnWait(thread, std::span(turns_.awaited_files).first(request->count));
    scheduler_.Block(thread, request->wait);
    scheduler_.NextTurn();
  }

  channel::Turns& turns_;
  scheduler::Scheduler scheduler_{1};
  ModelledFiles files_{TwoHosts(), turns_.files, scheduler_};
  std::vector<Descriptor> placeholders_;
};

}  // namespace
}  // namespace simverbs::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace simverbs;
  // The server never reads back what it has published there, so one will do for all runs.
  static const server::SharedMemory memory("turns", sizeof(channel::Turns));
  auto& turns = memory.At<channel::Turns>();
  turns.awaited_files[0] = turns.awaited_files[1] = {};
  std::memset(turns.file_call.bytes.data(), 0, sizeof(channel::EpollEvent));
  FuzzedDataProvider input(data, size);
  const auto run = std::make_unique<server::Run>(turns);
  while (input.remaining_bytes() != 0) run->Step(input);
  return 0;
}
