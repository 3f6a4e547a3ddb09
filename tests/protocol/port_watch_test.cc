#include "simverbs/protocol/port_watch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>

namespace simverbs::protocol {
namespace {

TEST(PortCounters, AreKnownByEachDriversName) {
  for (const char* name :
       {"roce_adp_retrans", "tcpRetransSegs", "to_retransmits", "completer_retry_err"})
    EXPECT_EQ(TroubleOf(name), Trouble::kRetransmission) << name;
  for (const char* name : {"np_cnp_sent", "cnpHandled", "rx_cnp_pkts"})
    EXPECT_EQ(TroubleOf(name), Trouble::kCongestion) << name;
  for (const char* name : {"rx_prio3_pause", "rx_priority_3_xoff.nic", "tx_pfc_ena_frames_pri3"})
    EXPECT_EQ(TroubleOf(name), Trouble::kPause) << name;
  for (const char* name : {"port_xmit_data", "rx_write_requests", "sent_pkts", "lifespan"})
    EXPECT_EQ(TroubleOf(name), std::nullopt) << name;
}

TEST(PortCounters, OnlyRetransmissionsCountAgainstTheLimit) {
  const PortChange change{"mlx5_0", 1, {{"np_cnp_sent", 90}, {"packet_seq_err", 3}}, true};
  EXPECT_EQ(change.WhyOver(3), "");
  EXPECT_THAT(change.WhyOver(2), ::testing::HasSubstr("packet_seq_err of mlx5_0 port 1 rose by 3"));
}

TEST(PortCounters, APortWithoutThemCannotPassTheLimit) {
  EXPECT_THAT((PortChange{"siw0", 1}).WhyOver(100), ::testing::HasSubstr("cannot be checked"));
}

}  // namespace
}  // namespace simverbs::protocol
