#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "line_words.h"
#include "simverbs/mesh/line.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kOpening = "{\"simverbs_mesh\":";
constexpr size_t kMaxTextBytes = 700;
constexpr size_t kMaxCounters = 48;
constexpr uint32_t kMaxLoadSteps = 64;

// Reads the members of one object. One that is absent counts as 0 or empty, unless it is needed;
// one of the wrong type or out of range spoils the line.
class Fields {
 public:
  explicit Fields(const Json& json) : json_(json) {}

  bool good() const { return good_; }
  void Need(std::initializer_list<const char*> keys) {
    for (const char* key : keys) good_ &= json_.contains(key);
  }

  bool Has(const char* key) const { return json_.contains(key); }

  template <typename Number = uint32_t>
  Number Whole(const char* key) {
    const Json* value = Find(key, &Json::is_number_unsigned);
    const uint64_t number = value != nullptr ? value->get<uint64_t>() : 0;
    good_ &= number <= std::numeric_limits<Number>::max();
    return static_cast<Number>(number);
  }

  std::optional<uint64_t> WholeIfThere(const char* key) {
    return Has(key) ? std::optional(Whole<uint64_t>(key)) : std::nullopt;
  }

  double Figure(const char* key) {
    const Json* value = Find(key, &Json::is_number);
    const double number = value != nullptr ? value->get<double>() : 0;
    good_ &= number >= 0 && number < 1e15;
    return number;
  }

  bool Flag(const char* key) {
    const Json* value = Find(key, &Json::is_boolean);
    return value != nullptr && value->get<bool>();
  }

  std::string Text(const char* key, size_t most = kMaxTextBytes) {
    const Json* value = Find(key, &Json::is_string);
    return value != nullptr
               ? Printable(std::string_view(value->get_ref<const std::string&>()).substr(0, most))
               : "";
  }

  // The place of the member's value among `words`.
  size_t Choice(const char* key, std::span<const std::string_view> words) {
    const std::string word = Text(key);
    const auto place = static_cast<size_t>(std::ranges::find(words, word) - words.begin());
    good_ &= place < words.size() || word.empty();
    return place % words.size();
  }

  std::vector<PortCounter> Counters(const char* key) {
    std::vector<PortCounter> counters;
    const Json* object = Find(key, &Json::is_object);
    if (object == nullptr) return counters;
    for (const auto& [name, value] : object->items()) {
      good_ &= value.is_number_unsigned() && counters.size() < kMaxCounters;
      if (good_)
        counters.push_back({Printable(name.substr(0, kMaxNameBytes)), value.get<uint64_t>()});
    }
    return counters;
  }

 private:
  const Json* Find(const char* key, bool (Json::*has_type)() const noexcept) {
    const auto found = json_.find(key);
    if (found == json_.end()) return nullptr;
    good_ &= ((*found).*has_type)();
    return good_ ? &*found : nullptr;
  }

  const Json& json_;
  bool good_ = true;
};

protocol::Ending ReadEnding(Fields& fields) {
  fields.Need({"outcome"});
  const std::string word = fields.Text("outcome");
  // One that a later release has added is a failure all the same.
  auto outcome = protocol::Outcome::kSetupFailed;
  for (int i = 0; i <= static_cast<int>(protocol::Outcome::kCrashed); ++i) {
    if (Name(static_cast<protocol::Outcome>(i)) == word)
      outcome = static_cast<protocol::Outcome>(i);
  }
  return {.outcome = outcome,
          .message = fields.Text("message"),
          .advice = fields.Text("advice"),
          .phase = fields.Text("phase", kMaxNameBytes)};
}

PairResult ReadPair(Fields& fields) {
  fields.Need({"to", "to_index", "to_rail"});
  return {.to = {fields.Whole("to_index"), fields.Whole("to_rail")},
          .to_name = fields.Text("to", kMaxNameBytes),
          .ending = ReadEnding(fields),
          .missed_limit = fields.Text("missed_limit"),
          .latency_us = fields.Figure("latency_us"),
          .max_latency_us = fields.Figure("max_latency_us"),
          .gbps = fields.Figure("gbps"),
          .stalled_rounds = fields.Whole<uint64_t>("stalled_rounds"),
          .may_have_met_tests = fields.Flag("may_have_met_tests"),
          .reach = static_cast<Reach>(fields.Choice("reach", kReaches)),
          .passing_size = fields.Whole("passing_size"),
          .failing_size = fields.Whole("failing_size"),
          .lost = static_cast<Lost>(fields.Choice("lost", kLosses)),
          .paths = std::max<uint8_t>(fields.Whole<uint8_t>("paths"), 1),
          .failed_paths = fields.Whole<uint8_t>("failed_paths"),
          .to_address = fields.Text("to_address", kMaxNameBytes),
          .to_run = fields.Text("to_run", kMaxNameBytes),
          .to_switch = fields.Text("to_switch", kMaxNameBytes)};
}

PortResult ReadPort(Fields& fields) {
  return {.counters = {fields.Text("device", kMaxNameBytes), fields.Whole<uint8_t>("port"),
                       fields.Counters("counters"), fields.Flag("counts_retransmissions"),
                       fields.Flag("counts_link_errors")},
          .listener = ReadEnding(fields),
          .missed_limit = fields.Text("missed_limit"),
          .seconds = fields.Figure("seconds"),
          .wrong_pings = fields.WholeIfThere("wrong_pings"),
          .standstill_seconds = fields.Figure("standstill_seconds")};
}

NicInfo ReadNic(Fields& fields) {
  return {.address = fields.Text("address", kMaxNameBytes),
          .switch_name = fields.Text("switch", kMaxNameBytes),
          .device = fields.Text("device", kMaxNameBytes),
          .port = fields.Whole<uint8_t>("port"),
          .is_infiniband = fields.Flag("infiniband"),
          .link_gbps = fields.Figure("link_gbps"),
          .pcie = {fields.Figure("pcie_gts"), fields.Whole("pcie_lanes")},
          .best_pcie = {fields.Figure("best_pcie_gts"), fields.Whole("best_pcie_lanes")},
          .mtu_bytes = fields.Whole("mtu"),
          .firmware = fields.Text("firmware", kMaxNameBytes),
          .tos = fields.Whole<uint8_t>("tos"),
          .counts_pauses = fields.Flag("counts_pauses"),
          .counts_cnps = fields.Flag("counts_cnps"),
          .hides_link_errors = fields.Flag("hides_link_errors"),
          .old_errors = fields.Counters("old_errors")};
}

LoadResult ReadLoad(Fields& fields, uint32_t rail) {
  fields.Need({"step", "pattern"});
  return {.step = fields.Whole("step"),
          .pattern = static_cast<Pattern>(fields.Choice("pattern", kPatterns)),
          .seconds = fields.Figure("seconds"),
          .was_missed = fields.Flag("missed"),
          .to = fields.Has("to_index") ? std::optional(Nic{fields.Whole("to_index"), rail})
                                       : std::nullopt,
          .ending = ReadEnding(fields),
          .was_unanswered = fields.Flag("unanswered"),
          .was_stuck = fields.Flag("stuck"),
          .gbps = fields.Figure("gbps"),
          .writing_seconds = fields.Figure("writing_seconds"),
          .median_ping_us = fields.Figure("median_ping_us"),
          .max_ping_us = fields.Figure("max_ping_us"),
          .counters = fields.Counters("counters"),
          .late_seconds = fields.Figure("late_seconds")};
}

std::optional<Line> ReadLine(Fields& fields) {
  fields.Need({"type", "nodes", "rails", "node", "index"});
  Line line{.shape = {fields.Whole("nodes"), fields.Whole("rails"), fields.Flag("cross_rail")},
            .round = fields.Whole<uint64_t>("round"),
            .nic = {fields.Whole("index"), fields.Whole("rail")},
            .name = fields.Text("node", kMaxNameBytes),
            .run = fields.Text("run", kMaxNameBytes),
            .time = fields.Figure("time")};
  bool fits = line.shape.within_limits() && line.shape.Has(line.nic) && !line.name.empty();
  const std::string_view type = kTypes[fields.Choice("type", kTypes)];
  if (type == "pair") {
    const PairResult& pair = line.what.emplace<PairResult>(ReadPair(fields));
    fits &= line.shape.HasPair(line.nic, pair.to) && !pair.to_name.empty();
  } else if (type == "heard") {
    const Heard heard{{fields.Whole("from_index"), fields.Whole("from_rail")},
                      static_cast<Reach>(fields.Choice("reach", kReaches))};
    fits &= line.shape.HasPair(heard.from, line.nic);
    line.what = heard;
  } else if (type == "port") {
    line.what = ReadPort(fields);
  } else if (type == "end") {
    line.what = Ended{fields.Whole<uint64_t>("lines"), fields.Flag("interrupted")};
  } else if (type == "nic") {
    line.what = ReadNic(fields);
  } else if (type == "load") {
    const LoadResult& load = line.what.emplace<LoadResult>(ReadLoad(fields, line.nic.rail));
    fits &= load.step < kMaxLoadSteps && (!load.to || line.shape.HasPair(line.nic, *load.to));
  } else {
    line.what = Started{fields.Text("command"),      fields.WholeIfThere("max_retransmits"),
                        fields.Whole("ping_bytes"),  fields.Whole("largest_ping_bytes"),
                        fields.Whole("write_bytes"), fields.Whole("queued_writes")};
  }
  return fits && fields.good() ? std::optional(std::move(line)) : std::nullopt;
}

// The length of the object that `text` starts with; 0 if it does not end, or nests deeper than
// ours.
size_t ObjectBytes(std::string_view text) {
  constexpr int kDeepest = 8;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepest; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && (text[i] == '{' || text[i] == '[')) {
      ++depth;
    } else if (!in_string && (text[i] == '}' || text[i] == ']') && --depth == 0) {
      return i + 1;
    }
  }
  return 0;
}

}  // namespace

bool HasKeyWithVersion(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const size_t value = text.find_first_not_of(' ', at + key.size());
    const size_t end = text.find_first_not_of("0123456789", value);
    if (end == value) continue;
    if (end == std::string_view::npos || text.find_first_of(",}\r", end) == end) return true;
  }
  return false;
}

void LineReader::Feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = std::min(bytes.find('\n'), bytes.size());
    pending_ += bytes.substr(0, end);
    // What is dropped of a long line is its start, as ours would have been printed at its end.
    if (pending_.size() > 2 * kMaxLineBytes) pending_.erase(0, pending_.size() - kMaxLineBytes);
    if (end == bytes.size()) return;
    Flush();
    bytes.remove_prefix(end + 1);
  }
}

// A line that was cut off can have a whole one right behind it.
void LineReader::Flush() {
  const std::string_view text = pending_;
  size_t start = text.find(kOpening);
  // A tool such as jq may have indented a line of ours, or sorted its keys.
  if (start == std::string_view::npos && HasKeyWithVersion(text, kOpening.substr(1))) ++damaged_;
  while (start != std::string_view::npos) {
    const size_t next = text.find(kOpening, start + 1);
    const std::string_view rest = text.substr(start, next - start);
    // A shell that echoes grep '{"simverbs_mesh":' closes its quote behind the opening.
    if (!rest.substr(kOpening.size()).starts_with('\'')) Parse(rest.substr(0, ObjectBytes(rest)));
    start = next;
  }
  pending_.clear();
}

void LineReader::Parse(std::string_view object) {
  const Json json = Json::parse(object, nullptr, /*allow_exceptions=*/false);
  Fields fields(json);
  const auto version = fields.Whole<uint64_t>("simverbs_mesh");
  if (version > kVersion) {
    ++too_new_;
  } else if (const std::optional<Line> line =
                 version == kVersion ? ReadLine(fields) : std::nullopt) {
    ++lines_;
    sink_(*line);
  } else {
    ++damaged_;
  }
}

}  // namespace simverbs::mesh
