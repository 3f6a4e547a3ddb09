// What all of rping's JSON has in common. Only the files that write it include this.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "simverbs/protocol/port_watch.h"

namespace simverbs::tools::rping {

using Json = nlohmann::ordered_json;

inline constexpr int kSchema = 1;

// File names need not be UTF-8.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

inline Json PortJson(const protocol::PortChange& change) {
  Json json = {{"device", change.device}, {"port", change.port}, {"counters", Json::object()}};
  for (const PortCounter& counter : change.moved) json["counters"][counter.name] = counter.value;
  return json;
}

}  // namespace simverbs::tools::rping
