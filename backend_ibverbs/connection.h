// Connections over librdmacm's ids, and the event channel that they share. Each owns its id, whose
// context points back to it as an EventSource<CmEvent>. Use on the backend's thread.
#pragma once

#include <rdma/rdma_cma.h>

#include <list>
#include <memory>

#include "device_list.h"
#include "simverbs/connection.h"

namespace simverbs::ibverbs {

class IbvConnection;

// It outlives its ids, and `devices` outlives it.
class CmChannel {
 public:
  explicit CmChannel(DeviceList& devices) : devices_(devices) {}
  CmChannel(const CmChannel&) = delete;
  CmChannel& operator=(const CmChannel&) = delete;
  ~CmChannel();

  // The first call opens the channel, and no device.
  absl::StatusOr<rdma_cm_id*> CreateId(rdma_port_space space = RDMA_PS_TCP);
  std::unique_ptr<Connection> OwnConnection(rdma_cm_id* id);

  // When one of these is readable, call the function after it. Both are -1 until they are needed.
  int events_fd() const { return channel_ != nullptr ? channel_->fd : -1; }
  void ReadEvents();
  int connects_fd() const { return connects_fd_; }
  void CollectConnects();

 private:
  friend class IbvConnection;

  DeviceList& devices_;
  rdma_event_channel* channel_ = nullptr;
  int connects_fd_ = -1;
  std::list<IbvConnection*> connecting_;  // Those whose rdma_connect runs on a thread.
};

SocketAddress AddressIn(const sockaddr* address);

// Whole milliseconds, rounded up, as librdmacm takes its timeouts.
int TimeoutMs(Duration timeout);

}  // namespace simverbs::ibverbs
