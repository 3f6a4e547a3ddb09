#include "simverbs/mesh/counters.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_format.h"
#include "simverbs/protocol/port_watch.h"

namespace simverbs::mesh {

bool Tells(std::string_view counter, Signal signal) {
  using protocol::Trouble;
  const std::optional<Trouble> trouble = protocol::TroubleOf(counter);
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, counter) != 0;
  };
  const auto is_pause = [&](std::string_view direction, bool is_time) {
    return trouble == Trouble::kPause && counter.starts_with(direction) &&
           counter.ends_with("_duration") == is_time;
  };
  switch (signal) {
    case Signal::kPausesSent: return is_pause("tx", false);
    case Signal::kPausesReceived: return is_pause("rx", false);
    case Signal::kMicrosecondsPausing: return is_pause("tx", true);
    case Signal::kMicrosecondsPaused: return is_pause("rx", true);
    case Signal::kCnpsSent:
      return is_among({"np_cnp_sent", "cnpSent", "tx_cnp_pkts", "np_cnp_pkts"});
    case Signal::kCnpsHandled:
      return is_among({"rp_cnp_handled", "cnpHandled", "rx_cnp_pkts", "rp_cnp_pkts"});
    case Signal::kRetransmissions: return trouble == Trouble::kRetransmission;
    case Signal::kLostFromIt:
      return is_among(
          {"port_xmit_discards", "packet_seq_err", "seq_err_naks_rcvd", "rcvd_seq_err"});
    case Signal::kLostToIt:
      return is_among({"rx_discards_phy", "rx_roce_discards", "out_of_sequence", "oos_drop_count",
                       "out_of_seq_request"});
    case Signal::kLinkErrors: return trouble == Trouble::kSymbolError;
    case Signal::kErrors:
      return trouble && trouble != Trouble::kPause && trouble != Trouble::kCongestion;
  }
  return false;
}

uint64_t ValueOf(std::span<const PortCounter> counters, Signal signal) {
  uint64_t value = 0;
  for (const PortCounter& counter : counters) {
    if (Tells(counter.name, signal)) value = std::max(value, counter.value);
  }
  return value;
}

std::string Listed(std::span<const PortCounter> counters, Signal signal, const char* sign) {
  std::string text;
  for (const PortCounter& counter : counters) {
    if (counter.value != 0 && Tells(counter.name, signal))
      absl::StrAppendFormat(&text, "%s%s %s%u", text.empty() ? "" : ", ", counter.name, sign,
                            counter.value);
  }
  return text;
}

void AddUp(std::vector<PortCounter>& sums, std::span<const PortCounter> more) {
  constexpr size_t kMostNames = 256;
  for (const PortCounter& counter : more) {
    const auto place = std::ranges::lower_bound(sums, counter.name, {}, &PortCounter::name);
    if (place != sums.end() && place->name == counter.name) {
      place->value += std::min(counter.value, UINT64_MAX - place->value);
    } else if (sums.size() < kMostNames) {
      sums.insert(place, counter);
    }
  }
}

}  // namespace simverbs::mesh
