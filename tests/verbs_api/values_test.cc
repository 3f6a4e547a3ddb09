#include <gtest/gtest.h>

#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/event_source.h"
#include "simverbs/time.h"
#include "simverbs/work.h"

namespace simverbs {
namespace {

TEST(Addresses, SurviveTextAndSockaddr) {
  for (const auto& [text, shown] :
       {std::pair("192.0.2.1", "192.0.2.1:7"), std::pair("2001:DB8::1", "[2001:db8::1]:7"),
        std::pair("fe80::1%3", "[fe80::1%3]:7")}) {
    const SocketAddress address = SocketAddress::Parse(text, 7).value();
    EXPECT_EQ(ToString(address), shown);
    const sockaddr_storage storage = address.ToSockaddr();
    EXPECT_EQ(SocketAddress::FromSockaddr(reinterpret_cast<const sockaddr*>(&storage)), address);
  }
}

TEST(Addresses, AreNeverGuessed) {
  for (const char* text :
       {"", "1.2.3", "256.0.0.1", "localhost", "fe80::1%", "fe80::1%no-such-interface"})
    EXPECT_FALSE(SocketAddress::Parse(text)) << text;
}

TEST(Statuses, KeepTheirErrno) {
  EXPECT_TRUE(ErrnoStatus(0, "x").ok());
  EXPECT_EQ(ErrnoOf(ErrnoStatus(EADDRINUSE, "bind")), EADDRINUSE);
  EXPECT_EQ(ErrnoStatus(ENOMEM, "reg_mr").message(), "reg_mr: Cannot allocate memory (ENOMEM)");
  EXPECT_EQ(ErrnoOf(absl::UnknownError("x")), 0);
}

TEST(Names, OfValuesFromANewerDeviceAreUnknown) {
  EXPECT_EQ(Name(static_cast<CompletionStatus>(99)), "UNKNOWN");
}

TEST(WindowKeys, WrapWithinTheLowByte) { EXPECT_EQ(NextKey(0x12ff), 0x1200); }

TEST(Durations, AreWrittenExactly) {
  EXPECT_EQ(FormatDuration(std::chrono::milliseconds(1500)), "1500ms");
  EXPECT_EQ(FormatDuration(Duration(0)), "0s");
}

TEST(EventSources, KeepTheNewestOfTooManyUnreadEvents) {
  EventSource<size_t> source;
  for (size_t i = 0; i <= EventSource<size_t>::kMaxUnread; ++i) source.Deliver(i);
  EXPECT_EQ(source.PollEvent(), 1);
}

}  // namespace
}  // namespace simverbs
