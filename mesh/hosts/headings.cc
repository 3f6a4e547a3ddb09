#include "headings.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "cells.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr std::string_view kForNames[] = {"name",     "host",     "hostname", "node",   "nodename",
                                          "nodelist", "hostlist", "machine",  "server", "fqdn"};
constexpr std::string_view kForRails[] = {"rail",       "ib",     "ibp",  "ibs", "ipoib",
                                          "infiniband", "roce",   "rdma", "mlx", "hca",
                                          "hsn",        "fabric", "plane"};
constexpr std::string_view kForAddresses[] = {"ip",        "ipv",    "addr",      "address",
                                              "addresses", "ipaddr", "ipaddress", "nic",
                                              "port",      "eth",    "interface"};
constexpr std::string_view kForSwitches[] = {"switch", "switches", "switchname", "leaf", "tor"};
// Columns that may hold addresses or switches, but never those of a rail.
constexpr std::string_view kForOthers[] = {
    "bmc",        "ipmi",  "ilo",     "idrac", "drac",   "oob",  "mgmt",     "mgt",
    "management", "pdu",   "gateway", "gw",    "router", "mask", "netmask",  "subnet",
    "broadcast",  "dns",   "ntp",     "mac",   "guid",   "gid",  "firmware", "fw",
    "version",    "model", "serial",  "spine", "core"};
// Beside a word for a rail, these mean the other end of its link.
constexpr std::string_view kForFarEnds[] = {"hop",    "nexthop",  "peer",
                                            "remote", "neighbor", "neighbour"};
constexpr std::string_view kForInfiniBand[] = {"ib", "ibp", "ibs", "ipoib", "infiniband"};
constexpr std::string_view kForEthernet[] = {"eth", "ethernet", "roce"};

bool IsAmong(std::span<const std::string_view> list, std::string_view word) {
  return std::ranges::any_of(list, [&](std::string_view each) {
    return word == each || (word.ends_with('s') && word.substr(0, word.size() - 1) == each);
  });
}

bool IsLetter(char byte) { return absl::ascii_isalpha(byte) || !absl::ascii_isascii(byte); }
bool IsDigit(char byte) { return absl::ascii_isdigit(byte); }

bool IsKnown(std::string_view word) {
  return IsAmong(kForNames, word) || IsAmong(kForRails, word) || IsAmong(kForAddresses, word) ||
         IsAmong(kForSwitches, word) || IsAmong(kForOthers, word) || IsAmong(kForFarEnds, word);
}

// "BmcIp" is two words, and "RoCE" is one.
void AddWords(const std::string& run, Words& parts) {
  const bool is_one_word = IsKnown(Lower(run));
  parts.emplace_back();
  for (size_t i = 0; i < run.size(); ++i) {
    const bool is_at_a_hump =
        i > 0 && absl::ascii_islower(run[i - 1]) && absl::ascii_isupper(run[i]);
    if (is_at_a_hump && !is_one_word && IsKnown(parts.back())) parts.emplace_back();
    parts.back() += absl::ascii_tolower(run[i]);
  }
}

// The words and the runs of digits, in lower case.
Words PartsOf(const std::string& text) {
  Words runs;
  char last = ' ';
  for (const char byte : text) {
    const bool goes_on = (IsLetter(byte) && IsLetter(last)) || (IsDigit(byte) && IsDigit(last));
    if (goes_on) {
      runs.back() += byte;
    } else if (IsLetter(byte) || IsDigit(byte)) {
      runs.emplace_back(1, byte);
    }
    last = byte;
  }
  Words parts;
  for (const std::string& run : runs) AddWords(run, parts);
  return parts;
}

bool HasAny(const Words& parts, std::span<const std::string_view> list) {
  return std::ranges::any_of(parts, [&](const std::string& part) { return IsAmong(list, part); });
}

Subject SubjectOf(const Words& parts, bool is_all_known) {
  if (HasAny(parts, kForOthers)) return Subject::kOther;
  if (HasAny(parts, kForSwitches))
    return HasAny(parts, kForAddresses) ? Subject::kOther : Subject::kSwitch;
  if (HasAny(parts, kForRails))
    return HasAny(parts, kForFarEnds) ? Subject::kOther : Subject::kRail;
  if (!is_all_known) return Subject::kUnknown;
  if (HasAny(parts, kForAddresses)) return Subject::kAddress;
  if (HasAny(parts, kForNames)) return Subject::kName;
  // What is left is a number alone, or nothing.
  return parts.empty() ? Subject::kUnknown : Subject::kAddress;
}

bool EndsAHeading(const std::string& word) {
  if (IsAmong(kForNames, word))
    return word.ends_with("name") || word.ends_with("list") || word.ends_with('s');
  return IsAmong(kForAddresses, word);
}

std::string TopicOf(const Words& parts) {
  std::string topic;
  for (const std::string& part : parts) {
    if (IsAmong(kForSwitches, part) && !topic.empty()) break;
    if (IsAmong(kForSwitches, part) || IsAmong(kForAddresses, part) || IsAmong(kForNames, part))
      continue;
    if (IsDigit(part[0]) || part.size() == 1) topic += ' ';
    topic += part;
  }
  return topic;
}

}  // namespace

Heading ReadHeading(const std::string& text) {
  Heading heading{text};
  const Words parts = PartsOf(text);
  for (const std::string& part : parts) {
    if (IsDigit(part[0])) {
      heading.numbers.push_back(ParseInteger(part).value_or(0));
    } else if (part.size() == 1) {
      heading.numbers.push_back(static_cast<unsigned char>(part[0]));
    } else if (!IsAmong(kForAddresses, part) && !IsAmong(kForNames, part)) {
      heading.family += part;
      if (IsAmong(kForRails, part)) heading.rail_words += part;
      if (!IsAmong(kForRails, part) && !IsAmong(kForSwitches, part) && !IsAmong(kForOthers, part))
        heading.is_all_known = false;
    }
  }
  heading.is_like_a_host_name = parts.size() > 1 && !EndsAHeading(parts.back());
  heading.topic = TopicOf(parts);
  heading.subject = SubjectOf(parts, heading.is_all_known);
  if (HasAny(parts, kForEthernet)) heading.link_layer = LinkLayer::kEthernet;
  if (HasAny(parts, kForInfiniBand)) heading.link_layer = LinkLayer::kInfiniBand;
  return heading;
}

bool IsSameHeading(const std::string& a, const std::string& b) {
  const auto plain = [](const std::string& text) {
    return absl::StrReplaceAll(Lower(text), {{" ", ""}, {"_", ""}, {"-", ""}});
  };
  return plain(a) == plain(b);
}

bool IsWordForARail(const std::string& word) {
  const Words parts = PartsOf(word);
  if (parts.empty() || !(IsAmong(kForRails, parts[0]) || IsAmong(kForAddresses, parts[0])))
    return false;
  return ReadHeading(word).is_all_known;
}

bool HasWordForARail(const std::string& text) {
  const Words parts = PartsOf(text);
  return HasAny(parts, kForRails) || HasAny(parts, kForAddresses);
}

}  // namespace simverbs::mesh::hosts
