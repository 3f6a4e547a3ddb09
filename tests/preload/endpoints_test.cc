// librdmacm's synchronous calls, and what moves between channels.
#include <rdma/rdma_verbs.h>

#include <thread>

#include "preload/fixture.h"

namespace simverbs::preload {
namespace {

// Null, with errno set, if it cannot be made.
rdma_cm_id* Endpoint(const char* address, int flags) {
  rdma_addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_port_space = RDMA_PS_TCP;
  rdma_addrinfo* info = nullptr;
  EXPECT_EQ(rdma_getaddrinfo(address, "7471", &hints, &info), 0);
  ibv_qp_init_attr init{};
  init.cap = {1, 1, 1, 1, 16};
  init.sq_sig_all = 1;
  rdma_cm_id* id = nullptr;
  rdma_create_ep(&id, info, nullptr, &init);
  rdma_freeaddrinfo(info);
  return id;
}

void ReceiveOneMessage(rdma_cm_id* listener) {
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_get_request(listener, &id), 0);
  EXPECT_STREQ(id->verbs->device->name, "sim1");
  std::array<char, 16> message{};
  ibv_mr* mr = rdma_reg_msgs(id, message.data(), message.size());
  ASSERT_EQ(rdma_post_recv(id, nullptr, message.data(), message.size(), mr), 0);
  ASSERT_EQ(rdma_accept(id, nullptr), 0);
  ibv_wc wc{};
  EXPECT_EQ(rdma_get_recv_comp(id, &wc), 1);
  EXPECT_STREQ(message.data(), "hello");
  ASSERT_TRUE(IsReadable(id->channel->fd, 60'000)) << "the client disconnects first";
  EXPECT_EQ(rdma_disconnect(id), 0);
  rdma_dereg_mr(mr);
  rdma_destroy_ep(id);
}

TEST(Endpoints, ConnectAndTalkThroughAWildcardListener) {
  rdma_cm_id* listener = Endpoint(nullptr, RAI_PASSIVE);
  ASSERT_EQ(rdma_listen(listener, 0), 0);
  EXPECT_EQ(listener->verbs, nullptr);
  std::jthread server(ReceiveOneMessage, listener);

  rdma_cm_id* id = Endpoint("192.0.2.2", 0);
  ASSERT_EQ(rdma_connect(id, nullptr), 0);
  EXPECT_EQ(rdma_get_dst_port(id), htobe16(7471));
  ASSERT_EQ(id->route.num_paths, 1);
  EXPECT_EQ(id->route.path_rec->mtu, IBV_MTU_4096);
  char message[] = "hello";
  ASSERT_EQ(rdma_post_send(id, nullptr, message, sizeof message, nullptr, IBV_SEND_INLINE), 0);
  ibv_wc wc{};
  EXPECT_EQ(rdma_get_send_comp(id, &wc), 1);
  EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
  EXPECT_EQ(rdma_disconnect(id), 0);
  rdma_destroy_ep(id);
  server.join();
  rdma_destroy_ep(listener);
}

TEST(Endpoints, AreRefusedWhereNothingListens) {
  rdma_cm_id* id = Endpoint("192.0.2.1", 0);
  EXPECT_EQ(rdma_connect(id, nullptr), -1);
  EXPECT_EQ(errno, ECONNREFUSED);
  EXPECT_EQ(id->event->status, 8);
  rdma_destroy_ep(id);
}

TEST(Endpoints, CannotReachAnUnknownAddress) {
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), 0);
  sockaddr_in far{AF_INET, 0, {htobe32(0xcb007109)}, {}};  // 203.0.113.9
  EXPECT_EQ(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&far), 1000), -1);
  EXPECT_EQ(errno, ENETUNREACH);
  rdma_destroy_id(id);
}

TEST(Endpoints, TakeTheirUnreadRequestsAlongAndRejectThemAtTheEnd) {
  rdma_cm_id* listener = Endpoint("192.0.2.1", RAI_PASSIVE);
  ASSERT_EQ(rdma_listen(listener, 0), 0);
  rdma_cm_id* id = Endpoint("192.0.2.1", 0);
  const std::jthread client([&] {
    EXPECT_EQ(rdma_connect(id, nullptr), -1);
    EXPECT_EQ(id->event->status, 28);
    rdma_destroy_ep(id);
  });
  ASSERT_TRUE(IsReadable(listener->channel->fd, 60'000));
  rdma_event_channel* channel = rdma_create_event_channel();
  ASSERT_EQ(rdma_migrate_id(listener, channel), 0);
  EXPECT_TRUE(IsReadable(channel->fd, 0));
  rdma_destroy_ep(listener);
  EXPECT_FALSE(IsReadable(channel->fd, 0));
  rdma_destroy_event_channel(channel);
}

}  // namespace
}  // namespace simverbs::preload
