#include "simverbs/protocol/port_watch.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"

namespace simverbs::protocol {
namespace {

struct KnownCounter {
  std::string_view name;
  Trouble trouble;
};

// clang-format off
constexpr KnownCounter kKnownCounters[] = {
  // mlx5. A sequence NAK that arrives has the port send again, as a timeout does.
  {"roce_adp_retrans", Trouble::kRetransmission},
  {"local_ack_timeout_err", Trouble::kRetransmission},
  {"packet_seq_err", Trouble::kRetransmission},
  {"implied_nak_seq_err", Trouble::kRetransmission},
  {"out_of_sequence", Trouble::kSequenceError},
  {"duplicate_request", Trouble::kSequenceError},
  {"out_of_buffer", Trouble::kRnr},
  {"rnr_nak_retry_err", Trouble::kRnr},
  {"np_cnp_sent", Trouble::kCongestion},
  {"np_ecn_marked_roce_packets", Trouble::kCongestion},
  {"rp_cnp_handled", Trouble::kCongestion},
  {"rp_cnp_ignored", Trouble::kCongestion},
  {"rx_symbol_err_phy", Trouble::kSymbolError},
  {"rx_crc_errors_phy", Trouble::kSymbolError},
  {"rx_discards_phy", Trouble::kDiscard},
  // irdma, whose first counter has lost its prefix since Linux 6.1.
  {"tcpRetransSegs", Trouble::kRetransmission},
  {"RetransSegs", Trouble::kRetransmission},
  {"cnpSent", Trouble::kCongestion},
  {"cnpHandled", Trouble::kCongestion},
  {"cnpIgnored", Trouble::kCongestion},
  {"RxECNMrkd", Trouble::kCongestion},
  {"ip4InDiscards", Trouble::kDiscard},
  {"ip6InDiscards", Trouble::kDiscard},
  // bnxt_re.
  {"to_retransmits", Trouble::kRetransmission},
  {"seq_err_naks_rcvd", Trouble::kRetransmission},
  {"missing_resp", Trouble::kRetransmission},
  {"oos_drop_count", Trouble::kSequenceError},
  {"dup_req", Trouble::kSequenceError},
  {"rnr_naks_rcvd", Trouble::kRnr},
  {"rx_out_of_buffer", Trouble::kRnr},
  {"tx_cnp_pkts", Trouble::kCongestion},
  {"rx_cnp_pkts", Trouble::kCongestion},
  {"np_cnp_pkts", Trouble::kCongestion},
  {"rp_cnp_pkts", Trouble::kCongestion},
  {"rx_ecn_marked_pkts", Trouble::kCongestion},
  {"rx_roce_discards", Trouble::kDiscard},
  // rxe, which also has duplicate_request.
  {"completer_retry_err", Trouble::kRetransmission},
  {"rcvd_seq_err", Trouble::kRetransmission},
  {"out_of_seq_request", Trouble::kSequenceError},
  {"rcvd_rnr_err", Trouble::kRnr},
  {"send_rnr_err", Trouble::kRnr},
  // Those of any InfiniBand port.
  {"port_xmit_wait", Trouble::kPause},
  {"symbol_error", Trouble::kSymbolError},
  {"link_error_recovery", Trouble::kSymbolError},
  {"link_downed", Trouble::kSymbolError},
  {"port_rcv_errors", Trouble::kSymbolError},
  {"port_xmit_discards", Trouble::kDiscard},
};
// clang-format on

// These have a name for each priority: mlx5's rx_prio3_pause and tx_pause_ctrl_phy, ice's
// rx_priority_3_xoff.nic, and bnxt's rx_pause_frames and tx_pfc_ena_frames_pri3.
bool CountsPauses(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.ends_with("_pause") || name.ends_with("_pause_duration") || has("_pause_ctrl") ||
         has("_pause_frames") || has("xoff") || has("_pfc_ena_frames");
}

}  // namespace

std::string_view Name(Trouble trouble) {
  constexpr std::string_view kNames[] = {
      "retransmissions", "sequence errors",    "RNRs",    "congestion marks and CNPs",
      "pauses",          "errors of the link", "discards"};
  return kNames[static_cast<size_t>(trouble)];
}

std::optional<Trouble> TroubleOf(std::string_view counter) {
  const auto* known = std::ranges::find(kKnownCounters, counter, &KnownCounter::name);
  if (known != std::end(kKnownCounters)) return known->trouble;
  return CountsPauses(counter) ? std::optional(Trouble::kPause) : std::nullopt;
}

std::string PortChange::Describe() const {
  std::string text;
  for (const PortCounter& counter : moved) {
    absl::StrAppendFormat(&text, "%s%s +%u", text.empty() ? "" : ", ", counter.name, counter.value);
    if (const std::optional<Trouble> trouble = TroubleOf(counter.name))
      text += " (" + std::string(Name(*trouble)) + ")";
  }
  return text;
}

// One retransmission can move several counters, so each is held to the limit, and not their sum.
std::string PortChange::WhyOver(uint64_t max_retransmits) const {
  if (!counts_retransmissions)
    return absl::StrFormat(
        "%s port %u has no counter of retransmissions, so --max-retransmits cannot be checked",
        device, port);
  for (const PortCounter& counter : moved) {
    if (TroubleOf(counter.name) != Trouble::kRetransmission || counter.value <= max_retransmits)
      continue;
    return absl::StrFormat(
        "%s of %s port %u rose by %u, above --max-retransmits %u; it counts for the whole port",
        counter.name, device, port, counter.value, max_retransmits);
  }
  return "";
}

PortWatch::PortWatch(Backend& backend, std::string device)
    : backend_(&backend), device_(std::move(device)), before_(Read()) {}

PortWatch::Reading PortWatch::Read() const {
  Reading reading;
  for (Device* device : backend_->Devices().value_or(std::vector<Device*>())) {
    if (!device_.empty() && device->info().name != device_) continue;
    for (int number = 1; number <= device->info().ports; ++number) {
      const auto port = static_cast<uint8_t>(number);
      std::map<std::string, uint64_t>& values = reading[{device->info().name, port}];
      for (const PortCounter& counter : device->QueryCounters(port)) {
        if (TroubleOf(counter.name)) values[counter.name] = counter.value;
      }
    }
  }
  return reading;
}

std::vector<PortChange> PortWatch::TakeChanges() {
  Reading now = Read();
  std::vector<PortChange> changes = ChangesUpTo(now);
  before_ = std::move(now);
  return changes;
}

std::vector<PortChange> PortWatch::ChangesUpTo(const Reading& now) const {
  std::vector<PortChange> changes;
  for (const auto& [port, values] : now) {
    const auto earlier = before_.find(port);
    if (earlier == before_.end()) continue;
    PortChange& change = changes.emplace_back(PortChange{port.first, port.second});
    for (const auto& [name, value] : values) {
      if (TroubleOf(name) == Trouble::kRetransmission) change.counts_retransmissions = true;
      const auto before = earlier->second.find(name);
      if (before == earlier->second.end() || before->second == value) continue;
      // A counter that went down has been cleared meanwhile.
      change.moved.push_back({name, value > before->second ? value - before->second : value});
    }
  }
  return changes;
}

}  // namespace simverbs::protocol
