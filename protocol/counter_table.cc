// Each driver's rows follow the place in Linux's source that they were read from. A # in a name
// stands for any one digit, such as a priority.
#include "simverbs/protocol/counter_table.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"

namespace simverbs::protocol {
namespace {

using enum Meaning;
using Row = std::pair<std::string_view, Meaning>;

// clang-format off
// An RDMA device's, under counters/ and hw_counters/ in /sys.
constexpr Row kDeviceCounters[] = {
  // Any InfiniBand port: drivers/infiniband/core/sysfs.c.
  {"symbol_error", kLinkErrors},
  {"link_error_recovery", kLinkErrors},
  {"link_downed", kLinkErrors},
  {"port_rcv_errors", kLinkErrors},
  {"port_rcv_remote_physical_errors", kDiscardsIn},
  {"local_link_integrity_errors", kLinkErrors},
  {"excessive_buffer_overrun_errors", kOverflows},
  {"port_rcv_constraint_errors", kDiscardsIn},
  {"port_xmit_constraint_errors", kDiscardsOut},
  {"port_xmit_discards", kDiscardsOut},
  {"port_xmit_wait", kTransmitWaits},
  // mlx5: drivers/infiniband/hw/mlx5/counters.c. Its counters of completions with errors are left
  // out, as every disconnect flushes the receives that are posted.
  {"roce_adp_retrans", kRetransmissions},
  {"local_ack_timeout_err", kRetransmissions},
  {"implied_nak_seq_err", kRetransmissions},
  {"req_transport_retries_exceeded", kRetransmissions},
  {"packet_seq_err", kSequenceNaksReceived},
  {"out_of_sequence", kGapsSeen},
  {"duplicate_request", kDuplicates},
  {"out_of_buffer", kRnrs},
  {"rnr_nak_retry_err", kRnrs},
  {"rx_icrc_encapsulated", kDiscardsIn},
  {"np_ecn_marked_roce_packets", kCongestionMarks},
  {"rp_cnp_ignored", kCongestionMarks},
  {"np_cnp_sent", kCnpsSent},
  {"rp_cnp_handled", kCnpsHandled},
  // irdma: drivers/infiniband/hw/irdma/verbs.c. Later kernels leave the first one's prefix out.
  {"tcpRetransSegs", kRetransmissions},
  {"RetransSegs", kRetransmissions},
  {"ip#InDiscards", kDiscardsIn},
  {"ip#InTruncatedPkts", kDiscardsIn},
  {"RxECNMrkd", kCongestionMarks},
  {"cnpIgnored", kCongestionMarks},
  {"cnpSent", kCnpsSent},
  {"cnpHandled", kCnpsHandled},
  // bnxt_re: drivers/infiniband/hw/bnxt_re/hw_counters.c, which has had two pairs of names for CNPs.
  {"to_retransmits", kRetransmissions},
  {"missing_resp", kRetransmissions},
  {"max_retry_exceeded", kRetransmissions},
  {"seq_err_naks_rcvd", kSequenceNaksReceived},
  {"oos_drop_count", kGapsSeen},
  {"dup_req", kDuplicates},
  {"rnr_naks_rcvd", kRnrs},
  {"rx_out_of_buffer", kRnrs},
  {"rx_roce_discards", kDiscardsIn},
  {"rx_roce_errors", kDiscardsIn},
  {"tx_roce_discards", kDiscardsOut},
  {"tx_roce_errors", kDiscardsOut},
  {"unrecoverable_err", kAdapterErrors},
  {"res_rx_pci_err", kAdapterErrors},
  {"res_tx_pci_err", kAdapterErrors},
  {"rx_ecn_marked_pkts", kCongestionMarks},
  {"tx_cnp_pkts", kCnpsSent},
  {"rx_cnp_pkts", kCnpsHandled},
  {"np_cnp_pkts", kCnpsSent},
  {"rp_cnp_pkts", kCnpsHandled},
  // rxe: drivers/infiniband/sw/rxe/rxe_hw_counters.c. It also has duplicate_request and link_downed.
  {"completer_retry_err", kRetransmissions},
  {"retry_exceeded_err", kRetransmissions},
  {"rcvd_seq_err", kSequenceNaksReceived},
  {"out_of_seq_request", kGapsSeen},
  {"rcvd_rnr_err", kRnrs},
  {"send_rnr_err", kRnrs},
};

// An Ethernet interface's, which `ethtool -S` shows.
constexpr Row kInterfaceCounters[] = {
  // mlx5: counters.rst in Documentation/networking/device_drivers/ethernet/mellanox/mlx5. Its
  // rx_out_of_buffer counts what the kernel's own queues missed, which is not RDMA traffic. Errors
  // that FEC has corrected are left out, as every fast link has some.
  {"rx_crc_errors_phy", kLinkErrors},
  {"rx_symbol_err_phy", kLinkErrors},
  {"rx_pcs_symbol_err_phy", kLinkErrors},
  {"rx_fragments_phy", kLinkErrors},
  {"rx_jabbers_phy", kLinkErrors},
  {"link_down_events_phy", kLinkErrors},
  {"module_unplug", kLinkErrors},
  {"module_bus_stuck", kLinkErrors},
  {"module_high_temp", kLinkErrors},
  {"module_bad_shorted", kLinkErrors},
  {"rx_in_range_len_errors_phy", kDiscardsIn},
  {"rx_out_of_range_len_phy", kDiscardsIn},
  {"rx_oversize_pkts_phy", kDiscardsIn},
  {"rx_undersize_pkts_phy", kDiscardsIn},
  {"rx_discards_phy", kOverflows},
  {"rx_prio#_discards", kOverflows},
  {"rx_prio#_buf_discard", kOverflows},
  {"rx_prio#_cong_discard", kOverflows},
  {"tx_discards_phy", kDiscardsOut},
  {"tx_errors_phy", kDiscardsOut},
  {"tx_pause_storm_error_events", kAdapterErrors},
  {"rx_pci_signal_integrity", kAdapterErrors},
  {"tx_pci_signal_integrity", kAdapterErrors},
  {"tx_pause_ctrl_phy", kPausesSent},
  {"tx_global_pause", kPausesSent},
  {"tx_prio#_pause", kPausesSent},
  {"rx_pause_ctrl_phy", kPausesReceived},
  {"rx_global_pause", kPausesReceived},
  {"rx_prio#_pause", kPausesReceived},
  {"tx_global_pause_duration", kMicrosecondsPausing},
  {"tx_prio#_pause_duration", kMicrosecondsPausing},
  {"rx_global_pause_duration", kMicrosecondsPaused},
  {"rx_prio#_pause_duration", kMicrosecondsPaused},
  {"tx_pause_storm_warning_events", kLongPausesSent},
  // mlx4: drivers/net/ethernet/mellanox/mlx4/en_ethtool.c.
  {"rx_crc_errors", kLinkErrors},
  {"tx_pause", kPausesSent},
  {"rx_pause", kPausesReceived},
  {"tx_pause_duration", kMicrosecondsPausing},
  {"rx_pause_duration", kMicrosecondsPaused},
  {"tx_pause_prio_#", kPausesSent},
  {"rx_pause_prio_#", kPausesReceived},
  {"tx_pause_duration_prio_#", kMicrosecondsPausing},
  {"rx_pause_duration_prio_#", kMicrosecondsPaused},
  // bnxt: drivers/net/ethernet/broadcom/bnxt/bnxt_ethtool.c.
  {"rx_fcs_err_frames", kLinkErrors},
  {"rx_align_err_frames", kLinkErrors},
  {"rx_jbr_frames", kLinkErrors},
  {"rx_runt_frames", kLinkErrors},
  {"rx_pcs_symbol_err", kLinkErrors},
  {"rx_fec_uncorrectable_blocks", kLinkErrors},
  {"link_down_events", kLinkErrors},
  {"rx_mtu_err_frames", kDiscardsIn},
  {"rx_undrsz_frames", kDiscardsIn},
  {"rx_stat_err", kDiscardsIn},
  {"rx_stat_discard", kOverflows},
  {"rx_discard_packets_cos#", kOverflows},
  {"tx_stat_discard", kDiscardsOut},
  {"tx_stat_error", kDiscardsOut},
  {"tx_err", kDiscardsOut},
  {"tx_fcs_err_frames", kAdapterErrors},
  {"tx_fifo_underruns", kAdapterErrors},
  {"tx_pause_frames", kPausesSent},
  {"tx_pfc_frames", kPausesSent},
  {"tx_pfc_ena_frames_pri#", kPausesSent},
  {"rx_pause_frames", kPausesReceived},
  {"rx_pfc_frames", kPausesReceived},
  {"rx_pfc_ena_frames_pri#", kPausesReceived},
  {"pfc_pri#_tx_duration_us", kMicrosecondsPausing},
  {"pfc_pri#_rx_duration_us", kMicrosecondsPaused},
  // ice: drivers/net/ethernet/intel/ice/ice_ethtool.c. It does not time its pauses.
  {"rx_crc_errors.nic", kLinkErrors},
  {"illegal_bytes.nic", kLinkErrors},
  {"mac_local_faults.nic", kLinkErrors},
  {"mac_remote_faults.nic", kLinkErrors},
  {"rx_fragments.nic", kLinkErrors},
  {"rx_jabber.nic", kLinkErrors},
  {"rx_undersize.nic", kDiscardsIn},
  {"rx_oversize.nic", kDiscardsIn},
  {"rx_dropped.nic", kOverflows},
  {"tx_errors.nic", kDiscardsOut},
  {"tx_dropped_link_down.nic", kDiscardsOut},
  {"link_xoff_tx.nic", kPausesSent},
  {"tx_priority_#_xoff.nic", kPausesSent},
  {"link_xoff_rx.nic", kPausesReceived},
  {"rx_priority_#_xoff.nic", kPausesReceived},
  // i40e: drivers/net/ethernet/intel/i40e/i40e_ethtool.c.
  {"port.rx_crc_errors", kLinkErrors},
  {"port.illegal_bytes", kLinkErrors},
  {"port.mac_local_faults", kLinkErrors},
  {"port.mac_remote_faults", kLinkErrors},
  {"port.link_xoff_tx", kPausesSent},
  {"port.tx_priority_#_xoff_tx", kPausesSent},
  {"port.link_xoff_rx", kPausesReceived},
  {"port.rx_priority_#_xoff_rx", kPausesReceived},
};
// clang-format on

template <const auto& kRows>
std::optional<Meaning> FindIn(std::string_view counter) {
  static const std::map<std::string_view, Meaning> index(std::begin(kRows), std::end(kRows));
  std::string name(counter);
  std::ranges::replace_if(name, absl::ascii_isdigit, '#');
  const auto row = index.find(name);
  return row != index.end() ? std::optional(row->second) : std::nullopt;
}

}  // namespace

std::string_view KindOf(Meaning meaning) {
  switch (meaning) {
    case kRetransmissions:
    case kSequenceNaksReceived: return "retransmissions";
    case kGapsSeen:
    case kDuplicates: return "sequence errors";
    case kRnrs: return "RNRs";
    case kDiscardsOut:
    case kDiscardsIn:
    case kOverflows: return "discards";
    case kLinkErrors: return "errors of the link";
    case kAdapterErrors: return "errors of the adapter";
    case kCongestionMarks:
    case kCnpsSent:
    case kCnpsHandled: return "congestion marks and CNPs";
    default: return "pauses";
  }
}

std::map<std::string, uint64_t> KnownCounters(const CountersByOrigin& counters) {
  std::map<std::string, uint64_t> known;
  // The simulator has no ethtool, and shows an interface's counters among the device's.
  for (const PortCounter& counter : counters.of_device) {
    if (MeaningOf(counter.name)) known[counter.name] = counter.value;
  }
  for (const PortCounter& counter : counters.of_interfaces) {
    if (FindIn<kInterfaceCounters>(counter.name)) known[counter.name] += counter.value;
  }
  return known;
}

std::optional<Meaning> MeaningOf(std::string_view counter) {
  const std::optional<Meaning> meaning = FindIn<kDeviceCounters>(counter);
  return meaning ? meaning : FindIn<kInterfaceCounters>(counter);
}

}  // namespace simverbs::protocol
