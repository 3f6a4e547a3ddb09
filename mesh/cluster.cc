#include "simverbs/mesh/cluster.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

absl::Status Mistake(const std::string& file, size_t line, const std::string& what) {
  return absl::InvalidArgumentError(file + (line != 0 ? ":" + std::to_string(line) : "") + ": " +
                                    what);
}

// Blanks, commas and semicolons stand between words, and a spreadsheet may have put quotes round
// them.
std::vector<std::string> WordsOf(std::string_view line) {
  std::vector<std::string> words(1);
  while (!line.empty() && line.front() != '#') {
    const size_t gap = line.front() == ',' || line.front() == ';' ? 1 : BlankBytes(line);
    if (gap == 0) words.back() += line.front();
    if (gap != 0 && !words.back().empty()) words.emplace_back();
    line.remove_prefix(std::max<size_t>(gap, 1));
  }
  for (std::string& word : words) {
    if (word.size() >= 2 && word.front() == '"' && word.back() == '"')
      word = word.substr(1, word.size() - 2);
  }
  std::erase(words, "");
  return words;
}

std::string WhyNotANode(const HostsLine& line) {
  if (line.name.size() > kMaxNameBytes) return "the name is over the limit of 64 bytes";
  if (Printable(line.name) != line.name)
    return "the name " + Quote(line.name) + " is not printable UTF-8 text";
  if (line.rails.empty())
    return "expected an address or a host name for each rail, after the name " + Quote(line.name);
  return line.rails.size() > kMaxRails ? "over the limit of 32 rails" : "";
}

// The ragged line is the one that differs from most, which may be the first.
absl::Status CheckRails(const std::vector<HostsLine>& lines, const std::string& file) {
  std::array<size_t, kMaxRails + 1> lines_with{};
  for (const HostsLine& line : lines) ++lines_with[line.rails.size()];
  const HostsLine& usual = *std::ranges::max_element(
      lines, {}, [&](const HostsLine& line) { return lines_with[line.rails.size()]; });
  for (const HostsLine& line : lines) {
    if (line.rails.size() == usual.rails.size()) continue;
    return Mistake(file, line.number,
                   Quote(line.name) + " has " + Count(line.rails.size(), "rail") +
                       Format(", but line %zu has %zu", usual.number, usual.rails.size()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<HostsLine>> ParseHosts(std::string_view text, const std::string& file) {
  if (text.size() > kMaxHostsFileBytes)
    return Mistake(file, 0, "the hosts file is over the limit of 8 MiB");
  std::vector<HostsLine> lines;
  std::map<std::string, size_t> names;
  std::map<std::string, size_t> addresses;
  size_t number = 0;
  for (const std::string& each : LinesOf(text)) {
    const std::vector<std::string> words = WordsOf(each);
    ++number;
    if (words.empty()) continue;
    if (lines.size() == kMaxNodes) return Mistake(file, number, "over the limit of 4,096 nodes");
    const HostsLine& line =
        lines.emplace_back(HostsLine{number, words[0], {words.begin() + 1, words.end()}});
    if (const std::string why = WhyNotANode(line); !why.empty()) return Mistake(file, number, why);
    if (const auto [earlier, is_new] = names.emplace(Lower(line.name), number); !is_new)
      return Mistake(
          file, number,
          "the name " + Quote(line.name) + Format(" is already on line %zu", earlier->second));
    for (const std::string& word : line.rails) {
      if (const auto [earlier, is_new] = addresses.emplace(Lower(word), number); !is_new)
        return Mistake(file, number,
                       Quote(word) + Format(" is already on line %zu", earlier->second));
    }
  }
  if (lines.size() < 2)
    return Mistake(
        file, 0,
        "a mesh needs at least two nodes: a line for each, with its name and then its addresses");
  SIMVERBS_RETURN_IF_ERROR(CheckRails(lines, file));
  return lines;
}

absl::StatusOr<std::vector<HostsLine>> ReadHosts(const std::string& file) {
  const TextFile content = ReadTextFile(file, kMaxHostsFileBytes);
  if (content.error != 0) return ErrnoStatus(content.error, file + ": cannot read the hosts file");
  return ParseHosts(content.text, file);
}

absl::StatusOr<Cluster> Cluster::Make(const std::vector<HostsLine>& lines, const std::string& file,
                                      bool cross_rail, const Resolver& resolve) {
  Cluster cluster;
  cluster.shape_ = {static_cast<uint32_t>(lines.size()),
                    static_cast<uint32_t>(lines[0].rails.size()), cross_rail};
  if (!cluster.shape_.within_limits())
    return Mistake(file, 0,
                   Count(cluster.shape_.pairs(), "pair") + " are over the limit of 20 million");
  for (Nic nic; nic.node < lines.size(); ++nic.node) {
    const HostsLine& line = lines[nic.node];
    cluster.names_.push_back(line.name);
    for (nic.rail = 0; nic.rail < line.rails.size(); ++nic.rail) {
      const auto mistake = [&](const std::string& what) {
        return Mistake(file, line.number, Quote(line.rails[nic.rail]) + what);
      };
      const std::optional<SocketAddress> address = resolve(line.rails[nic.rail], nic);
      if (!address) return mistake(" is neither an IP address nor a known host name");
      if (address->is_wildcard() || address->is_loopback())
        return mistake(" stands for " + ToString(address->ip) + ", which no other node can reach");
      if (const auto [earlier, is_new] = cluster.nics_.emplace(address->ip, nic); !is_new)
        return mistake(
            " is " + ToString(address->ip) +
            Format(", which is already on line %zu", lines[earlier->second.node].number));
      cluster.addresses_.push_back(*address);
      if (address->is_ipv4() != cluster.address({0, cross_rail ? 0 : nic.rail}).is_ipv4())
        return mistake(
            Format(" is of another IP version than its peer on line %zu", lines[0].number));
    }
  }
  return cluster;
}

std::optional<Nic> Cluster::NicAt(const Gid& address) const {
  const auto found = nics_.find(address);
  return found != nics_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace simverbs::mesh
