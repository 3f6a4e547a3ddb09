// Version 1 of the mesh lines, which docs/mesh.md describes.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "simverbs/mesh/line.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

using Json = nlohmann::ordered_json;

constexpr uint64_t kVersion = 1;
constexpr std::string_view kOpening = "{\"simverbs_mesh\":";
// A line stays under the 4 KiB that a pipe passes on in one piece.
constexpr size_t kMaxTextBytes = 700;
constexpr size_t kMaxCounters = 48;

constexpr std::string_view kTypes[] = {"start", "pair", "heard", "port", "end"};
constexpr std::string_view kReaches[] = {"nothing", "request", "message"};
constexpr std::string_view kLosses[] = {"unknown", "client's", "server's"};

double Rounded(double value) { return std::round(value * 1e6) / 1e6; }

void Write(const protocol::Ending& ending, Json& json) {
  json["outcome"] = Name(ending.outcome);
  if (ending.outcome == protocol::Outcome::kOk) return;
  json["phase"] = ending.phase;
  json["message"] = ending.message.substr(0, kMaxTextBytes);
  json["advice"] = ending.advice.substr(0, kMaxTextBytes);
}

void Write(const PairResult& pair, Json& json) {
  json.update({{"to", pair.to_name}, {"to_index", pair.to.node}, {"to_rail", pair.to.rail}});
  Write(pair.ending, json);
  if (pair.max_latency_us != 0)
    json.update({{"latency_us", pair.latency_us}, {"max_latency_us", pair.max_latency_us}});
  if (pair.gbps != 0) json["gbps"] = Rounded(pair.gbps);
  if (pair.stalled_rounds != 0) json["stalled_rounds"] = pair.stalled_rounds;
  if (!pair.missed_limit.empty()) json["missed_limit"] = pair.missed_limit;
  if (pair.failed()) json["reach"] = kReaches[static_cast<size_t>(pair.reach)];
  if (pair.failing_size == 0) return;
  json.update({{"passing_size", pair.passing_size},
               {"failing_size", pair.failing_size},
               {"lost", kLosses[static_cast<size_t>(pair.lost)]}});
}

void Write(const PortNews& port, Json& json) {
  json.update({{"device", port.counters.device},
               {"port", port.counters.port},
               {"counts_retransmissions", port.counters.counts_retransmissions},
               {"counters", Json::object()}});
  for (const PortCounter& counter : port.counters.moved) {
    if (json["counters"].size() < kMaxCounters) json["counters"][counter.name] = counter.value;
  }
  Write(port.listener, json);
  if (!port.missed_limit.empty()) json["missed_limit"] = port.missed_limit;
}

// Reads the members of one object. One that is absent counts as 0 or empty, unless it is needed;
// one of the wrong type or out of range spoils the line.
class Fields {
 public:
  explicit Fields(const Json& json) : json_(json) {}

  bool good() const { return good_; }
  void Need(std::initializer_list<const char*> keys) {
    for (const char* key : keys) good_ &= json_.contains(key);
  }

  template <typename Number = uint32_t>
  Number Whole(const char* key) {
    const Json* value = Find(key, &Json::is_number_unsigned);
    const uint64_t number = value != nullptr ? value->get<uint64_t>() : 0;
    good_ &= number <= std::numeric_limits<Number>::max();
    return static_cast<Number>(number);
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
          .reach = static_cast<Reach>(fields.Choice("reach", kReaches)),
          .passing_size = fields.Whole("passing_size"),
          .failing_size = fields.Whole("failing_size"),
          .lost = static_cast<Lost>(fields.Choice("lost", kLosses))};
}

PortNews ReadPort(Fields& fields) {
  return {.counters = {fields.Text("device", kMaxNameBytes), fields.Whole<uint8_t>("port"),
                       fields.Counters("counters"), fields.Flag("counts_retransmissions")},
          .listener = ReadEnding(fields),
          .missed_limit = fields.Text("missed_limit")};
}

std::optional<Line> ReadLine(Fields& fields) {
  fields.Need({"type", "nodes", "rails", "node", "index"});
  Line line{.shape = {fields.Whole("nodes"), fields.Whole("rails"), fields.Flag("cross_rail")},
            .round = fields.Whole<uint64_t>("round"),
            .nic = {fields.Whole("index"), fields.Whole("rail")},
            .name = fields.Text("node", kMaxNameBytes)};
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
    line.what = Ended{};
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

std::string ToJson(const Line& line) {
  Json json = {{"simverbs_mesh", kVersion},
               {"type", kTypes[line.what.index()]},
               {"nodes", line.shape.nodes},
               {"rails", line.shape.rails}};
  if (line.shape.cross_rail) json["cross_rail"] = true;
  json.update({{"round", line.round}, {"node", line.name}, {"index", line.nic.node}});
  if (!std::holds_alternative<Started>(line.what) && !std::holds_alternative<Ended>(line.what))
    json["rail"] = line.nic.rail;
  if (const auto* pair = std::get_if<PairResult>(&line.what)) Write(*pair, json);
  if (const auto* port = std::get_if<PortNews>(&line.what)) Write(*port, json);
  if (const auto* heard = std::get_if<Heard>(&line.what))
    json.update({{"from_index", heard->from.node},
                 {"from_rail", heard->from.rail},
                 {"reach", kReaches[static_cast<size_t>(heard->reach)]}});
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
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
  for (size_t start = text.find(kOpening); start != std::string_view::npos;) {
    const size_t next = text.find(kOpening, start + 1);
    const std::string_view rest = text.substr(start, next - start);
    Parse(rest.substr(0, ObjectBytes(rest)));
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
