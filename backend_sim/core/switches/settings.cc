// Reading a SwitchConfig from SETTINGS, and its limits. Messages call each member by its key.
#include <algorithm>
#include <cinttypes>
#include <functional>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "simverbs/sim/switch.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {
namespace {

constexpr size_t kMaxSettingsBytes = 4096;
constexpr uint64_t kGibibyte = uint64_t{1} << 30;
constexpr uint64_t kLeastBuffer = 16 << 10;
constexpr uint64_t kLeastRate = 1000;
constexpr uint64_t kMostRate = 100'000'000'000'000;

struct SettingKey {
  std::string_view name;
  const char* expected;
  std::function<bool(std::string_view)> take;  // False for a value of the wrong form.
};

// A number too large for its member becomes the largest that fits, which the limits then refuse.
template <typename Value, typename Member, typename Parse>
SettingKey KeyFor(std::string_view name, const char* expected, Member& member, Parse parse) {
  return {name, expected, [&member, parse](std::string_view text) {
            const auto value = parse(text);
            if (!value) return false;
            if constexpr (std::is_same_v<Value, uint32_t>) {
              member = static_cast<uint32_t>(std::min<uint64_t>(*value, UINT32_MAX));
            } else {
              member = *value;
            }
            return true;
          }};
}

std::optional<bool> ParseOnOrOff(std::string_view text) {
  const std::string word = Lower(text);
  if (word == "on" || word == "off") return word == "on";
  return std::nullopt;
}

// "on", "off", or "3+4".
std::optional<uint8_t> ParsePriorities(std::string_view text) {
  if (const std::optional<bool> on = ParseOnOrOff(text)) return *on ? 0xff : 0;
  if (text.size() % 2 == 0) return std::nullopt;
  uint32_t priorities = 0;
  for (size_t at = 0; at < text.size(); at += 2) {
    if (text[at] < '0' || text[at] > '7' || (at != 0 && text[at - 1] != '+')) return std::nullopt;
    priorities |= 1U << (text[at] - '0');
  }
  return static_cast<uint8_t>(priorities);
}

// "1%" or "0.01", in millionths.
std::optional<uint64_t> ParseChance(std::string_view text) {
  if (text.ends_with('%')) return ParseScaled(text.substr(0, text.size() - 1), 10'000);
  return ParseScaled(text, 1'000'000);
}

std::optional<uint64_t> ParseInverse(std::string_view text) {
  return text.starts_with("1/") ? ParseInteger(text.substr(2)) : std::nullopt;
}

std::vector<SettingKey> KeysOf(SwitchConfig& config) {
  const auto count = [](std::string_view name, auto& member) {
    return KeyFor<uint32_t>(name, "a whole number", member,
                            [](std::string_view text) { return ParseInteger(text); });
  };
  const auto size = [](std::string_view name, auto& member) {
    return KeyFor<uint64_t>(name, "a number of bytes, such as 400k or 12M", member,
                            [](std::string_view text) { return ParseBytes(text); });
  };
  const auto rate = [](std::string_view name, uint64_t& member) {
    return KeyFor<uint64_t>(name, "a rate in bits from 1kb/s up, such as 40Mb/s or 100G", member,
                            ParseRate);
  };
  const auto time = [](std::string_view name, Duration& member) {
    return KeyFor<Duration>(name, "a time with its unit, such as 55us", member, ParseDuration);
  };
  DcqcnConfig& dcqcn = config.dcqcn;
  return {
      count("leaves", config.leaves),
      count("spines", config.spines),
      count("hosts", config.hosts_per_leaf),
      rate("uplink", config.uplink_bits_per_second),
      time("latency", config.uplink_latency),
      size("buffer", config.buffer_bytes),
      count("beta", config.beta),
      KeyFor<uint8_t>("pfc", "on, off, or priorities from 0 to 7, such as 3 or 3+4",
                      config.lossless_priorities, ParsePriorities),
      size("xoff", config.pause_bytes),
      size("headroom", config.headroom_bytes),
      KeyFor<bool>("ecn", "on or off", config.ecn, ParseOnOrOff),
      size("kmin", config.kmin_bytes),
      size("kmax", config.kmax_bytes),
      KeyFor<uint32_t>("pmax", "a chance, such as 1% or 0.01", config.pmax_per_million,
                       ParseChance),
      time("cnp-interval", dcqcn.cnp_interval),
      KeyFor<uint32_t>("g", "a fraction such as 1/256", dcqcn.inverse_gain, ParseInverse),
      time("alpha-timer", dcqcn.alpha_timer),
      time("rate-timer", dcqcn.rate_timer),
      size("byte-counter", dcqcn.byte_counter),
      count("fast-recovery", dcqcn.fast_recovery_steps),
      rate("ai", dcqcn.additive_bits_per_second),
      rate("hai", dcqcn.hyper_bits_per_second),
      rate("min-rate", dcqcn.least_bits_per_second),
  };
}

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::string TakeSetting(std::string_view setting, const std::vector<SettingKey>& keys) {
  const size_t equals = setting.find('=');
  const std::string_view name = Trim(setting.substr(0, equals));
  std::vector<std::string_view> valid;
  for (const SettingKey& key : keys) {
    valid.push_back(key.name);
    if (!SameWord(name, key.name)) continue;
    const std::string opening = std::string(key.name) + ": expected " + key.expected;
    if (equals == std::string_view::npos) return opening + ", after an '='";
    const std::string_view value = Trim(setting.substr(equals + 1));
    return key.take(value) ? "" : opening + ", not " + Quote(value);
  }
  if (ParseInteger(name))
    return Quote(name) + " has no key; several priorities are joined by '+', as in pfc=3+4";
  return UnknownWord("key", name, valid);
}

std::string WhyOutOfRange(const SwitchConfig& config) {
  struct Range {
    uint64_t value;
    uint64_t least;
    uint64_t most;
    const char* words;
  };
  const auto ns = [](Duration time) { return static_cast<uint64_t>(time.count()); };
  constexpr uint64_t kSecond = 1'000'000'000;
  const DcqcnConfig& dcqcn = config.dcqcn;
  const Range ranges[] = {
      {config.leaves, 1, SwitchConfig::kMaxLeaves, "leaves must be from 1 to 256"},
      {config.spines.value_or(0), 0, SwitchConfig::kMaxSpines, "spines must be at most 64"},
      {config.hosts_per_leaf.value_or(1), 1, 1 << 16, "hosts must be from 1 to 65536"},
      {config.uplink_bits_per_second, kLeastRate, kMostRate,
       "uplink must be from 1kb/s to 100Tb/s"},
      {ns(config.uplink_latency), 0, kSecond, "latency must be at most 1s"},
      {config.buffer_bytes, kLeastBuffer, kGibibyte, "buffer must be from 16k to 1G"},
      {config.beta, 1, 1024, "beta must be from 1 to 1024"},
      {config.pause_bytes.value_or(0), 0, config.buffer_bytes, "xoff must be at most buffer"},
      {config.headroom_bytes.value_or(0), 0, kGibibyte, "headroom must be at most 1G"},
      {config.kmax_bytes, 0, kGibibyte, "kmax must be at most 1G"},
      {config.kmin_bytes, 0, config.kmax_bytes,
       "kmin must be at most kmax; unless they are given, they are 400k and 1600k"},
      {config.pmax_per_million, 0, 1'000'000, "pmax must be at most 100%"},
      {ns(dcqcn.cnp_interval), 0, kSecond, "cnp-interval must be at most 1s"},
      {dcqcn.inverse_gain, 1, 1024, "g must be from 1/1024 to 1/1"},
      {ns(dcqcn.alpha_timer), 1000, kSecond, "alpha-timer must be from 1us to 1s"},
      {ns(dcqcn.rate_timer), 1000, kSecond, "rate-timer must be from 1us to 1s"},
      {dcqcn.byte_counter, 1 << 10, kGibibyte, "byte-counter must be from 1k to 1G"},
      {dcqcn.fast_recovery_steps, 0, 1000, "fast-recovery must be at most 1000"},
      {dcqcn.additive_bits_per_second, 1'000'000, kMostRate, "ai must be from 1Mb/s to 100Tb/s"},
      {dcqcn.hyper_bits_per_second, 1'000'000, kMostRate, "hai must be from 1Mb/s to 100Tb/s"},
      {dcqcn.least_bits_per_second, kLeastRate, kMostRate,
       "min-rate must be from 1kb/s to 100Tb/s"},
  };
  for (const Range& range : ranges) {
    if (range.value < range.least || range.value > range.most) return range.words;
  }
  return "";
}

std::string WhyNotAGraph(const SwitchConfig& config) {
  if (config.switches.size() > SwitchConfig::kMaxSwitches ||
      config.links.size() > SwitchConfig::kMaxLinks)
    return "a fabric has at most 512 switches and 16384 links";
  std::set<std::string> names;
  for (const std::string& name : config.switches) {
    if (name.empty() || name.find_first_of("/: \t\r\n#") != std::string::npos)
      return "a switch's name must be one word without '/', ':' or '#', not " + Quote(name);
    if (!names.insert(Lower(name)).second) return "two switches are called " + Quote(name);
  }
  std::set<std::pair<std::string, std::string>> pairs;
  for (const SwitchLink& link : config.links) {
    const std::string opening = "the link " + Quote(link.from + "/" + link.to);
    const std::string from = Lower(link.from);
    const std::string to = Lower(link.to);
    if (!names.contains(from) || !names.contains(to)) return opening + " ends at no switch";
    if (from == to) return opening + " has one switch at both ends";
    if (!pairs.insert(std::minmax(from, to)).second) return opening + " is there twice";
    const uint64_t rate = link.bits_per_second.value_or(kLeastRate);
    if (rate < kLeastRate || rate > kMostRate)
      return opening + " must have a rate from 1kb/s to 100Tb/s";
  }
  return "";
}

}  // namespace

std::string WhyInvalid(const SwitchConfig& config) {
  if (std::string why = WhyOutOfRange(config); !why.empty()) return why;
  if (config.switches.empty() && config.leaves > 1 && config.spines == 0U)
    return Format("%u leaves need a spine between them", config.leaves);
  return WhyNotAGraph(config);
}

ParsedSwitchConfig ParseSwitchSettings(std::string_view settings) {
  if (settings.size() > kMaxSettingsBytes)
    return {.error = "the settings are over the limit of 4096 bytes"};
  ParsedSwitchConfig parsed;
  const std::vector<SettingKey> keys = KeysOf(parsed.config);
  std::istringstream list{std::string(settings)};
  for (std::string setting; std::getline(list, setting, ',');) {
    if (Trim(setting).empty()) continue;
    parsed.error = TakeSetting(setting, keys);
    if (!parsed.error.empty()) return parsed;
  }
  parsed.error = WhyInvalid(parsed.config);
  return parsed;
}

}  // namespace simverbs::sim
