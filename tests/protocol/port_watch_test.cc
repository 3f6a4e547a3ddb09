#include "simverbs/protocol/port_watch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>

#include "simverbs/protocol/counter_table.h"

namespace simverbs::protocol {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST(PortCounters, AreKnownByEachDriversName) {
  for (const char* name :
       {"roce_adp_retrans", "tcpRetransSegs", "to_retransmits", "completer_retry_err"})
    EXPECT_EQ(MeaningOf(name), Meaning::kRetransmissions) << name;
  for (const char* name : {"np_cnp_sent", "cnpSent", "tx_cnp_pkts"})
    EXPECT_EQ(MeaningOf(name), Meaning::kCnpsSent) << name;
  for (const char* name : {"tx_prio3_pause", "tx_priority_3_xoff.nic", "tx_pfc_ena_frames_pri3"})
    EXPECT_EQ(MeaningOf(name), Meaning::kPausesSent) << name;
  for (const char* name : {"port_xmit_data", "lifespan", "rx_corrected_bits_phy"})
    EXPECT_EQ(MeaningOf(name), std::nullopt) << name;
}

TEST(PortCounters, AnInterfacesDoesNotMeanWhatADevicesOfThatNameDoes) {
  EXPECT_THAT(KnownCounters({.of_device = {{"rx_out_of_buffer", 5}}}),
              ElementsAre(Pair("rx_out_of_buffer", 5)));
  EXPECT_THAT(KnownCounters({.of_interfaces = {{"rx_out_of_buffer", 5}}}), ElementsAre());
}

TEST(PortCounters, OfTheMembersOfABondAddUp) {
  EXPECT_THAT(
      KnownCounters({.of_interfaces = {{"rx_crc_errors_phy", 2}, {"rx_crc_errors_phy", 0}}}),
      ElementsAre(Pair("rx_crc_errors_phy", 2)));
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
