#include "simverbs/testing/endpoint.h"

namespace simverbs::testing {

std::optional<Completion> AwaitCompletion(Backend& backend, CompletionQueue& cq,
                                          Duration patience) {
  const auto poll = [&] {
    Completion completion;
    return cq.Poll({&completion, 1}) == 1 ? std::optional(completion) : std::nullopt;
  };
  return Await(backend, poll, patience);
}

Endpoint::Endpoint(Backend& host, const Options& options)
    : backend(host),
      device(options.connection != nullptr ? *options.connection->device()
                                           : *Must(host.Devices()).front()),
      memory(options.bytes),
      pd(Must(device.CreateProtectionDomain())),
      cq(Must(device.CreateCompletionQueue({.entries = options.cq_entries}))),
      region(Must(pd->Register(memory, kAllAccess))) {
  if (options.srq_depth != 0) srq = Must(pd->CreateSharedReceiveQueue(options.srq_depth, 1));
  const QpOptions qp_options{
      .type = options.type, .send_cq = cq.get(), .srq = srq.get(), .capacity = options.capacity};
  qp = Must(options.connection != nullptr ? options.connection->CreateQueuePair(*pd, qp_options)
                                          : pd->CreateQueuePair(qp_options));
  const GidEntry gid = Must(PreferredGid(device, 1));
  gid_index = gid.index;
  // Close to the end, so that most tests see the PSN wrap.
  address_ = {gid.gid, Must(device.QueryPort(1)).lid, qp->number(), 0xfffffe};
}

Path Endpoint::PathTo(const Endpoint& peer) const {
  return {.gid = peer.address_.gid, .lid = peer.address_.lid, .source_gid_index = gid_index};
}

void Endpoint::ConnectTo(const Endpoint& peer, RcSettings settings) {
  settings.gid_index = gid_index;
  Must(ConnectByHand(*qp, address_, peer.address_, settings));
}

int Endpoint::Send(SendRequest request, const std::optional<Sge>& sge) {
  if (sge) request.sges = {&*sge, 1};
  return Post(*qp, request).error;
}

int Endpoint::Receive(const Sge& sge, uint64_t id) {
  const ReceiveRequest request{id, {&sge, 1}};
  return (srq ? srq->PostReceive({&request, 1}) : Post(*qp, request)).error;
}

Completion Endpoint::Next() {
  if (const std::optional<Completion> completion = AwaitCompletion(backend, *cq))
    return *completion;
  throw std::runtime_error("no completion came");
}

void Connect(Endpoint& a, Endpoint& b, const RcSettings& settings) {
  a.ConnectTo(b, settings);
  b.ConnectTo(a, settings);
}

}  // namespace simverbs::testing
