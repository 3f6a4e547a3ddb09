// /dev/infiniband/rdma_cm, as the kernel's ucma offers it, so that programs use the real librdmacm.
// The Kernel owns it, and has set the core's caller.
//
// An id has no device until it has an address. It then gets an end in the core; for the wildcard,
// one on each device that the process sees.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "client.h"
#include "devices/mailbox.h"

namespace simverbs::server {

class Ucma {
 public:
  explicit Ucma(sim::Core& core) : core_(core) {}

  AnswerTo<channel::OpenCmChannel> Serve(Client& client, const channel::OpenCmChannel& call);
  AnswerTo<channel::CloseCmChannel> Serve(Client& client, const channel::CloseCmChannel& call);
  AnswerTo<channel::WriteCm> Serve(Client& client, const channel::WriteCm& call);

  void OnEvent(sim::CmIdHandle end, const CmEvent& event);
  void OnConnectRequest(sim::CmIdHandle listener, sim::CmIdHandle end, const CmEvent& event);

  bool listens(sim::NodeIndex host) const { return listening_hosts_.contains(host); }
  void ForgetListeners(sim::NodeIndex host) { listening_hosts_.erase(host); }
  void ReportLeaks(const Client& client);
  void OnExit(const Client& client);

  // Whether that is the moment at which a `call create_id` rule counts an id.
  static bool CountsAsCreateId(const Client& client, const channel::WriteCm& call);

 private:
  // The library waits in a destroy until it has acknowledged as many events as it is told were
  // reported.
  struct Event {
    uint32_t subject = 0;
    uint32_t counted_for =
        0;  // The id or the membership whose count it adds to: for a request, the listener.
    CmEvent event{};
  };

  struct Channel {
    sim::ProcessHandle owner{};
    uint64_t site = 0;  // Of the call that made it.
    Mailbox<Event> events{};
  };

  struct Id {
    uint32_t number = 0;
    uint64_t uid = 0;  // The library's name for it; 0 for a request that is not yet accepted.
    channel::ChannelId channel{};
    sim::PortSpace space{};
    QpType type{};
    sim::CmOptions options{};
    std::vector<sim::CmIdHandle> ends{};
    uint32_t events_reported = 0;
    sim::Caller maker{};          // Of one that the program has created.
    bool chose_its_port = false;  // So that a client can know it.
  };

  // An id's place in a multicast group. It has a number from the same series.
  struct Membership {
    uint32_t id = 0;
    uint64_t uid = 0;
    SocketAddress group{};
    uint32_t events_reported = 0;
  };

  // One command, on its way through.
  struct Request {
    Client& client;
    channel::ChannelId channel;
    channel::WriteCm::Reply reply{};
  };

  // ucma_commands.cc. Each returns an errno.
  int Dispatch(Request& request, uint32_t command, std::string_view arguments);
  int CreateId(Request& request, const rdma_ucm_create_id& command);
  int DestroyId(Request& request, const rdma_ucm_destroy_id& command);
  int BindIp(Request& request, Id& id, const rdma_ucm_bind_ip& command);
  int ResolveIp(Request& request, Id& id, const rdma_ucm_resolve_ip& command);
  int ResolveRoute(Request& request, Id& id, const rdma_ucm_resolve_route& command);
  int QueryRoute(Request& request, Id& id, const rdma_ucm_query& command);
  int Connect(Request& request, Id& id, const rdma_ucm_connect& command);
  int Listen(Request& request, Id& id, const rdma_ucm_listen& command);
  int Accept(Request& request, Id& id, const rdma_ucm_accept& command);
  int Reject(Request& request, Id& id, const rdma_ucm_reject& command);
  int Disconnect(Request& request, Id& id, const rdma_ucm_disconnect& command);
  int InitQpAttr(Request& request, Id& id, const rdma_ucm_init_qp_attr& command);
  int SetOption(Request& request, Id& id, const rdma_ucm_set_option& command);
  int Notify(Request& request, Id& id, const rdma_ucm_notify& command);
  int JoinMulticast(Request& request, Id& id, const rdma_ucm_join_ip_mcast& command);
  int LeaveMulticast(Request& request, const rdma_ucm_destroy_id& command);
  int Migrate(Request& request, const rdma_ucm_migrate_id& command);
  int GetEvent(Request& request, const rdma_ucm_get_event& command);

  // ucma.cc.
  Id* FindId(const Client& client, uint32_t number);
  sim::DeviceIndex DeviceFor(const Client& client, const SocketAddress& address) const;
  int AddEnd(const Client& client, Id& id, sim::DeviceIndex device);
  void DropEnds(Id& id, sim::DeviceIndex but = sim::kNoDevice);
  int Bind(const Client& client, Id& id, SocketAddress address);
  int Resolve(const Client& client, Id& id, const std::optional<SocketAddress>& source,
              const SocketAddress& peer, Duration timeout);
  void Erase(uint32_t number);
  void Close(channel::ChannelId channel);

  sim::Core& core_;
  std::map<channel::ChannelId, Channel> channels_;
  std::map<uint32_t, Id> ids_;
  std::map<uint32_t, Membership> memberships_;
  std::map<sim::CmIdHandle, uint32_t> ids_by_end_;
  std::set<sim::NodeIndex> listening_hosts_;
  uint32_t last_number_ = 0;
  uint32_t joining_ = 0;  // The membership whose join is in the core.
};

}  // namespace simverbs::server
