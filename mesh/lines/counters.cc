#include "simverbs/mesh/counters.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_format.h"
#include "simverbs/protocol/counter_table.h"

namespace simverbs::mesh {

bool Indicates(std::string_view counter, Signal signal) {
  using protocol::Meaning;
  const std::optional<Meaning> meaning = protocol::MeaningOf(counter);
  switch (signal) {
    case Signal::kPausesSent: return meaning == Meaning::kPausesSent;
    case Signal::kPausesReceived: return meaning == Meaning::kPausesReceived;
    case Signal::kMicrosecondsPausing: return meaning == Meaning::kMicrosecondsPausing;
    case Signal::kMicrosecondsPaused: return meaning == Meaning::kMicrosecondsPaused;
    case Signal::kLongPausesSent: return meaning == Meaning::kLongPausesSent;
    case Signal::kCnpsSent: return meaning == Meaning::kCnpsSent;
    case Signal::kCnpsHandled: return meaning == Meaning::kCnpsHandled;
    case Signal::kRetransmissions: return IsRetransmission(meaning);
    case Signal::kSequenceNaks: return meaning == Meaning::kSequenceNaksReceived;
    case Signal::kLostFromIt:
      return meaning == Meaning::kDiscardsOut || meaning == Meaning::kSequenceNaksReceived;
    case Signal::kLostToIt:
      return meaning == Meaning::kDiscardsIn || meaning == Meaning::kOverflows ||
             meaning == Meaning::kGapsSeen;
    case Signal::kOverflows: return meaning == Meaning::kOverflows;
    case Signal::kTransmitWaits: return meaning == Meaning::kTransmitWaits;
    case Signal::kLinkErrors: return meaning == Meaning::kLinkErrors;
    case Signal::kErrors: return meaning && IsError(*meaning);
  }
  return false;
}

uint64_t ValueOf(std::span<const PortCounter> counters, Signal signal) {
  uint64_t value = 0;
  for (const PortCounter& counter : counters) {
    if (Indicates(counter.name, signal)) value = std::max(value, counter.value);
  }
  return value;
}

std::string Listed(std::span<const PortCounter> counters, Signal signal, const char* sign) {
  std::string text;
  for (const PortCounter& counter : counters) {
    if (counter.value != 0 && Indicates(counter.name, signal))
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

std::vector<PortCounter> TakeSome(std::vector<PortCounter>& counters, size_t most) {
  const auto end = counters.begin() + static_cast<ptrdiff_t>(std::min(counters.size(), most));
  std::vector<PortCounter> some(counters.begin(), end);
  counters.erase(counters.begin(), end);
  return some;
}

}  // namespace simverbs::mesh
