// Two endpoints on one device that meet through the connection manager, as iWARP's must.
#pragma once

#include "simverbs/testing/endpoint.h"

namespace simverbs::conformance {

// The endpoints go before this does.
class CmPair {
 public:
  // Makes both endpoints, and takes them as far as the connect request.
  CmPair(Backend& backend, std::optional<testing::Endpoint>& active,
         testing::Endpoint::Options for_active, std::optional<testing::Endpoint>& passive,
         testing::Endpoint::Options for_passive)
      : backend_(backend) {
    using testing::Must;
    const std::chrono::seconds timeout(2);
    listener_ = Must(backend.Listen(*SocketAddress::Parse("192.0.2.1"), 1));
    client_ = Must(backend.Resolve(listener_->address(), std::nullopt, timeout));
    Expect(*client_, CmEventType::kAddressResolved);
    Must(client_->ResolveRoute(timeout));
    Expect(*client_, CmEventType::kRouteResolved);
    for_active.connection = client_.get();
    active.emplace(backend, for_active);
    Must(client_->Connect(Params()));
    server_ = testing::Await(backend, [&] { return listener_->TakeRequest(); }).value().connection;
    for_passive.connection = server_.get();
    passive.emplace(backend, for_passive);
  }

  void Accept() {
    testing::Must(server_->Accept(Params()));
    Expect(*client_, CmEventType::kEstablished);
    Expect(*server_, CmEventType::kEstablished);
  }

 private:
  static ConnectParams Params() { return {.responder_reads = 4, .reads = 4}; }

  void Expect(Connection& connection, CmEventType type) {
    if (testing::Await(backend_, [&] { return connection.PollEvent(); }).value().type != type)
      throw std::runtime_error("expected " + std::string(Name(type)));
  }

  Backend& backend_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<Connection> client_;
  std::unique_ptr<Connection> server_;
};

}  // namespace simverbs::conformance
