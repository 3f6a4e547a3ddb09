#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <variant>
#include <vector>

#include "line_words.h"
#include "simverbs/mesh/line.h"

namespace simverbs::mesh {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLongestLine = 960;

double Rounded(double value) { return std::round(value * 1e6) / 1e6; }

Json CountersJson(const std::vector<PortCounter>& counters) {
  Json json = Json::object();
  for (const PortCounter& counter : counters) json[counter.name] = counter.value;
  return json;
}

void Write(const protocol::Ending& ending, Json& json) {
  json["outcome"] = Name(ending.outcome);
  if (ending.outcome == protocol::Outcome::kOk) return;
  json.update({{"phase", ending.phase}, {"message", ending.message}, {"advice", ending.advice}});
}

void Write(const Started& start, Json& json) {
  json.erase("rail");
  json.update({{"command", start.command},
               {"ping_bytes", start.ping_bytes},
               {"largest_ping_bytes", start.largest_ping_bytes},
               {"write_bytes", start.write_bytes},
               {"queued_writes", start.queued_writes}});
  if (start.max_retransmits) json["max_retransmits"] = *start.max_retransmits;
}

void Write(const Ended& end, Json& json) {
  json.erase("rail");
  json["lines"] = end.lines;
  if (end.was_interrupted) json["interrupted"] = true;
}

void Write(const PairResult& pair, Json& json) {
  json.update({{"to", pair.to_name},
               {"to_index", pair.to.node},
               {"to_rail", pair.to.rail},
               {"to_address", pair.to_address}});
  if (!pair.to_run.empty()) json["to_run"] = pair.to_run;
  Write(pair.ending, json);
  if (pair.max_latency_us != 0)
    json.update({{"latency_us", pair.latency_us}, {"max_latency_us", pair.max_latency_us}});
  if (pair.gbps != 0) json["gbps"] = Rounded(pair.gbps);
  if (pair.stalled_rounds != 0) json["stalled_rounds"] = pair.stalled_rounds;
  if (pair.may_have_met_tests) json["may_have_met_tests"] = true;
  if (!pair.missed_limit.empty()) json["missed_limit"] = pair.missed_limit;
  if (pair.paths > 1) json.update({{"paths", pair.paths}, {"failed_paths", pair.failed_paths}});
  if (!pair.failed()) return;
  json["reach"] = kReaches[static_cast<size_t>(pair.reach)];
  if (!pair.to_switch.empty()) json["to_switch"] = pair.to_switch;
  if (pair.failing_size == 0) return;
  json.update({{"passing_size", pair.passing_size},
               {"failing_size", pair.failing_size},
               {"lost", kLosses[static_cast<size_t>(pair.lost)]}});
}

void Write(const Heard& heard, Json& json) {
  json.update({{"from_index", heard.from.node},
               {"from_rail", heard.from.rail},
               {"reach", kReaches[static_cast<size_t>(heard.reach)]}});
}

void Write(const PortResult& port, Json& json) {
  json.update({{"device", port.counters.device},
               {"port", port.counters.port},
               {"counts_retransmissions", port.counters.counts_retransmissions},
               {"counts_link_errors", port.counters.counts_link_errors},
               {"counters", CountersJson(port.counters.moved)},
               {"seconds", Rounded(port.seconds)}});
  if (port.wrong_pings) json["wrong_pings"] = *port.wrong_pings;
  if (port.standstill_seconds != 0) json["standstill_seconds"] = Rounded(port.standstill_seconds);
  Write(port.listener, json);
  if (!port.missed_limit.empty()) json["missed_limit"] = port.missed_limit;
}

void Write(const NicInfo& nic, Json& json) {
  json.update({{"address", nic.address},
               {"switch", nic.switch_name},
               {"device", nic.device},
               {"port", nic.port},
               {"infiniband", nic.is_infiniband},
               {"link_gbps", nic.link_gbps},
               {"pcie_gts", nic.pcie.gigatransfers_per_second},
               {"pcie_lanes", nic.pcie.lanes},
               {"best_pcie_gts", nic.best_pcie.gigatransfers_per_second},
               {"best_pcie_lanes", nic.best_pcie.lanes},
               {"mtu", nic.mtu_bytes},
               {"firmware", nic.firmware},
               {"tos", nic.tos},
               {"counts_pauses", nic.counts_pauses},
               {"counts_cnps", nic.counts_cnps}});
  if (nic.hides_link_errors) json["hides_link_errors"] = true;
  if (!nic.old_errors.empty()) json["old_errors"] = CountersJson(nic.old_errors);
}

void Write(const LoadResult& load, Json& json) {
  json.update(
      {{"step", load.step}, {"pattern", Name(load.pattern)}, {"seconds", Rounded(load.seconds)}});
  if (load.was_missed) json["missed"] = true;
  if (load.late_seconds != 0) json["late_seconds"] = Rounded(load.late_seconds);
  if (load.was_stuck) json["stuck"] = true;
  if (load.was_unanswered) json["unanswered"] = true;
  if (load.to) {
    json.update({{"to_index", load.to->node},
                 {"gbps", Rounded(load.gbps)},
                 {"writing_seconds", Rounded(load.writing_seconds)},
                 {"median_ping_us", load.median_ping_us},
                 {"max_ping_us", load.max_ping_us}});
  }
  Write(load.ending, json);
  json["counters"] = CountersJson(load.counters);
}

// Takes a tenth off the longest text that may be cut. False if none is left.
bool Shorten(Json& json) {
  std::string* longest = nullptr;
  for (const char* key :
       {"advice", "message", "missed_limit", "command", "firmware", "to_address", "address"}) {
    if (!json.contains(key)) continue;
    auto& text = json[key].get_ref<std::string&>();
    if (longest == nullptr || text.size() > longest->size()) longest = &text;
  }
  if (longest == nullptr || longest->size() <= 4) return false;
  *longest = longest->substr(0, (longest->size() - 4) * 9 / 10) + "...";
  return true;
}

}  // namespace

std::string_view Name(Pattern pattern) { return kPatterns[static_cast<size_t>(pattern)]; }

std::string ToJson(const Line& line) {
  Json json = {{"simverbs_mesh", kVersion},
               {"type", kTypes[line.what.index()]},
               {"nodes", line.shape.nodes},
               {"rails", line.shape.rails}};
  if (line.shape.cross_rail) json["cross_rail"] = true;
  json.update({{"run", line.run},
               {"time", std::round(line.time * 1e3) / 1e3},
               {"round", line.round},
               {"node", line.name},
               {"index", line.nic.node},
               {"rail", line.nic.rail}});
  std::visit([&](const auto& what) { Write(what, json); }, line.what);
  std::string text;
  do {
    text = json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  } while (text.size() > kLongestLine && Shorten(json));
  return text;
}

}  // namespace simverbs::mesh
