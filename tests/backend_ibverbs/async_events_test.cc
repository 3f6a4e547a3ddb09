#include "async_events.h"

#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <thread>

namespace simverbs::ibverbs {
namespace {

// One backend's view of a device.
struct View {
  explicit View(const ibv_context& context)
      : inbox(std::make_shared<EventInbox>(&context, device, wake_fd)) {}
  ~View() { close(wake_fd); }

  bool WasWoken() const {
    eventfd_t count = 0;
    return eventfd_read(wake_fd, &count) == 0;
  }

  const int wake_fd = eventfd(0, EFD_NONBLOCK);
  EventSource<AsyncEvent> device;
  std::shared_ptr<EventInbox> inbox;
};

class TwoBackends : public ::testing::Test {
 protected:
  void ReadOnAnotherThread(ibv_event_type type) {
    std::thread([&] { EventInbox::Post(&context_, {{.qp = &raw_qp_}, type}); }).join();
  }

  ibv_context context_{};
  ibv_qp raw_qp_{};
  View one_{context_};
  View other_{context_};
  EventSource<AsyncEvent> qp_;
};

TEST_F(TwoBackends, AQueuePairsEventGoesToItsOwnerAlone) {
  const EventRoute route(&raw_qp_, qp_, other_.inbox);
  ReadOnAnotherThread(IBV_EVENT_QP_FATAL);
  EXPECT_FALSE(one_.WasWoken());
  EXPECT_TRUE(other_.WasWoken());
  one_.inbox->DeliverAll();
  EXPECT_FALSE(qp_.has_event());
  other_.inbox->DeliverAll();
  EXPECT_EQ(qp_.PollEvent(), AsyncEvent::kQpFatal);
}

TEST_F(TwoBackends, ADevicesEventGoesToBoth) {
  ReadOnAnotherThread(IBV_EVENT_DEVICE_FATAL);
  for (View* view : {&one_, &other_}) {
    view->inbox->DeliverAll();
    EXPECT_EQ(view->device.PollEvent(), AsyncEvent::kDeviceFatal);
  }
}

TEST_F(TwoBackends, AnEventIsDroppedWithItsQueuePair) {
  std::optional<EventRoute> route(std::in_place, &raw_qp_, qp_, other_.inbox);
  ReadOnAnotherThread(IBV_EVENT_QP_FATAL);
  route.reset();
  other_.inbox->DeliverAll();
  EXPECT_FALSE(qp_.has_event());
}

}  // namespace
}  // namespace simverbs::ibverbs
