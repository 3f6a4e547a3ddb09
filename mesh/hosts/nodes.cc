#include "nodes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "headings.h"
#include "interface_names.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// Names may repeat, so the limit on nodes does not bound the work.
constexpr size_t kMaxExpandedWords = 2'000'000;

// What people write in a cell that they cannot fill in.
constexpr std::string_view kPlaceholders[] = {"tbd",  "tba",  "tbc",  "todo",    "n/a",
                                              "na",   "none", "null", "unknown", "pending",
                                              "dhcp", "-",    "?"};

bool IsPlaceholder(const std::string& word) {
  return std::ranges::any_of(kPlaceholders,
                             [&](std::string_view each) { return SameWord(word, each); });
}

// Other brackets, as in "leaf[A]" or "leaf[1]", are part of a switch's name.
bool HasRange(const std::string& word) {
  for (size_t open = word.find('['); open != std::string::npos; open = word.find('[', open + 1)) {
    const size_t end = word.find_first_not_of("0123456789 ", open + 1);
    if (end != std::string::npos && (word[end] == '-' || word[end] == ',')) return true;
  }
  return false;
}

std::string WhyNotANode(const HostsLine& line) {
  if (std::string why = WhyNotAName(line.name); !why.empty()) return why;
  if (line.rails.size() > kMaxRails) return "over the limit of 32 rails";
  for (const std::string& word : line.rails) {
    if (ParseInteger(word) && word != line.name)
      return Quote(word) + " is no address; leave a count of slots out, or write it as slots=8";
    if (IsPlaceholder(word) && word != line.name)
      return Quote(word) +
             " is no address; fill it in, or put '# ' before a line that is no node of the mesh";
    if (word == "\\") return "a line cannot go on after a backslash; give each node one line";
    if (IsTheBmcOf(line.name, word)) return Quote(word) + " is no rail; leave it out";
  }
  for (const std::string& name : line.switches) {
    if (std::string why = WhyNotAName(name); !why.empty()) return why;
  }
  if (line.switches.size() <= 1 || line.switches.size() == line.rails.size()) return "";
  return Quote(line.name) + " has " + Count(line.rails.size(), "rail") +
         Format(" and %zu switches; give one for the node, or one for each rail",
                line.switches.size());
}

// No node knows another's devices, and asking would need the very network that is under test.
absl::Status GiveNamesTheirRail(HostsFile& file) {
  const auto is_alone = [](const HostsLine& line) { return line.rails.empty(); };
  const auto alone = std::ranges::find_if(file.lines, is_alone);
  if (alone == file.lines.end()) return absl::OkStatus();
  const auto has_one_word = [&](const HostsLine& line) {
    return is_alone(line) || line.rails == std::vector{line.name};
  };
  if (const auto other = std::ranges::find_if_not(file.lines, has_one_word);
      other != file.lines.end())
    return Mistake(file.path, alone->number,
                   "expected an address or a host name for each rail, after the name " +
                       Quote(alone->name) + Format(", as line %zu has the rail ", other->number) +
                       Quote(Printable(other->rails[0])));
  for (HostsLine& line : file.lines) line.rails = {line.name};
  file.warnings.push_back(
      file.path +
      " has names alone, so only one rail is tested: the address that each name resolves to");
  return absl::OkStatus();
}

// The ragged line is the one that differs from most, which may be the first.
absl::Status CheckRails(const HostsFile& file) {
  std::array<size_t, kMaxRails + 1> lines_with{};
  for (const HostsLine& line : file.lines) ++lines_with[line.rails.size()];
  const HostsLine& usual = *std::ranges::max_element(
      file.lines, {}, [&](const HostsLine& line) { return lines_with[line.rails.size()]; });
  for (const HostsLine& line : file.lines) {
    if (line.rails.size() == usual.rails.size()) continue;
    return Mistake(file.path, line.number,
                   Quote(line.name) + " has " + Count(line.rails.size(), "rail") +
                       Format(", but line %zu has %zu", usual.number, usual.rails.size()));
  }
  return absl::OkStatus();
}

// A word among addresses is more often a remark, an alias or a switch than a rail's host name.
void WarnOfWordsAmongAddresses(HostsFile& file) {
  const auto has_addresses = [](const HostsLine& line) {
    return std::ranges::any_of(line.rails, IsAddress);
  };
  if (std::ranges::none_of(file.lines, has_addresses)) return;
  for (size_t rail = 0; rail < file.lines[0].rails.size(); ++rail) {
    const auto odd = std::ranges::find_if(file.lines, [&](const HostsLine& line) {
      const std::string& word = line.rails[rail];
      return !IsAddress(word) && word != line.name && !HasWordForARail(word);
    });
    if (odd == file.lines.end()) continue;
    file.warnings.push_back(
        At(file.path, odd->number,
           Quote(Printable(odd->rails[rail])) +
               Format(" is taken as a host name for rail %zu, though other rails or nodes have "
                      "addresses",
                      rail)));
  }
}

void WarnOfPlaceholderSwitch(HostsFile& file) {
  for (const HostsLine& line : file.lines) {
    const auto odd = std::ranges::find_if(line.switches, IsPlaceholder);
    if (odd == line.switches.end()) continue;
    file.warnings.push_back(
        At(file.path, line.number, Quote(*odd) + " is taken as the name of a switch"));
    return;
  }
}

absl::Status GiveEachRailItsSwitch(HostsFile& file) {
  const auto has_switch = [](const HostsLine& line) { return !line.switches.empty(); };
  const auto with = std::ranges::find_if(file.lines, has_switch);
  if (with == file.lines.end()) return absl::OkStatus();
  for (HostsLine& line : file.lines) {
    if (!has_switch(line))
      return Mistake(file.path, line.number,
                     Quote(line.name) + Format(" has no switch=, but line %zu has", with->number));
    line.switches.resize(line.rails.size(), std::string(line.switches[0]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<NodeWords>> Nodes::Expand(const NodeWords& line, size_t number) {
  std::vector<NodeWords> nodes;
  const auto check_count = [&](const std::string& word, size_t count) {
    if (count != nodes.size())
      return Mistake(file_.path, number,
                     Quote(line.words[0]) + " stands for " + Count(nodes.size(), "node") +
                         ", but " + Quote(word) + Format(" for %zu", count));
    expanded_words_ += count;
    if (expanded_words_ > kMaxExpandedWords)
      return Mistake(file_.path, number, "over the limit of 2 million names and addresses");
    return absl::OkStatus();
  };
  for (const std::string& word : line.words) {
    const std::optional<Words> names = ExpandRanges(word);
    if (!names) return Mistake(file_.path, number, WhyNotRanges(word));
    if (nodes.empty()) nodes.resize(names->size());
    SIMVERBS_RETURN_IF_ERROR(check_count(word, names->size()));
    for (size_t i = 0; i < nodes.size(); ++i) nodes[i].words.push_back(BareAddress((*names)[i]));
  }
  for (const std::string& word : line.switches) {
    // A name that is too long must not be copied for each node.
    if (const std::string why = WhyNotAName(word); !why.empty() && !HasRange(word))
      return Mistake(file_.path, number, why);
    const std::optional<Words> names =
        HasRange(word) ? ExpandRanges(word) : Words(nodes.size(), word);
    if (!names) return Mistake(file_.path, number, WhyNotRanges(word));
    SIMVERBS_RETURN_IF_ERROR(check_count(word, names->size()));
    for (size_t i = 0; i < nodes.size(); ++i) nodes[i].switches.push_back((*names)[i]);
  }
  return nodes;
}

absl::Status Nodes::Add(HostsLine line) {
  const auto mistake = [&](const std::string& what) {
    return Mistake(file_.path, line.number, what);
  };
  const auto [earlier, is_new] = names_.emplace(Lower(line.name), line.number);
  if (!is_new && line.rails.empty() && file_.lines.back().rails.empty()) return absl::OkStatus();
  const auto is_an_address_alone = [](const HostsLine& each) {
    return each.rails == std::vector{each.name} && each.switches.empty() && IsAddress(each.name);
  };
  if (!is_new && is_an_address_alone(line) && is_an_address_alone(file_.lines.back())) {
    // Unlike a name, an address that comes again may be a slip for the next one.
    if (!std::exchange(has_repeated_address_, true))
      Warn(line.number, Quote(line.name) + " comes again, and repeated lines are ignored");
    return absl::OkStatus();
  }
  if (file_.lines.size() == kMaxNodes) return mistake("over the limit of 4,096 nodes");
  if (const std::string why = WhyNotANode(line); !why.empty()) return mistake(why);
  if (!is_new)
    return mistake("the name " + Quote(line.name) +
                   Format(" is already on line %zu; give each node one line, with all its rails",
                          earlier->second));
  for (const std::string& word : line.rails) {
    if (const auto [first, is_first] = addresses_.emplace(Lower(word), line.number); !is_first)
      return mistake(Quote(word) + Format(" is already on line %zu", first->second));
  }
  file_.lines.push_back(std::move(line));
  return absl::OkStatus();
}

void Nodes::Warn(size_t number, const std::string& what) {
  file_.warnings.push_back(At(file_.path, number, what));
}

void Nodes::Warn(const Words& warnings) {
  file_.warnings.insert(file_.warnings.end(), warnings.begin(), warnings.end());
}

absl::StatusOr<HostsFile> Nodes::Finish() {
  if (file_.lines.size() < 2)
    return Mistake(
        file_.path, 0,
        "a mesh needs at least two nodes: a line for each, with its name and then its addresses, "
        "or a list of names with commas between them");
  SIMVERBS_RETURN_IF_ERROR(CheckOneLineForEachNode(file_, is_like_etc_hosts_));
  SIMVERBS_RETURN_IF_ERROR(GiveNamesTheirRail(file_));
  SIMVERBS_RETURN_IF_ERROR(CheckRails(file_));
  SIMVERBS_RETURN_IF_ERROR(GiveEachRailItsSwitch(file_));
  WarnOfWordsAmongAddresses(file_);
  WarnOfPlaceholderSwitch(file_);
  return std::move(file_);
}

}  // namespace simverbs::mesh::hosts
