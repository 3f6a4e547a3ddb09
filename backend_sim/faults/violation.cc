// The words of a violation.
#include <algorithm>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>

#include "simverbs/faults/causes.h"
#include "simverbs/sim/violation.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {
namespace {

// It may end in punctuation.
std::string Singular(std::string word) {
  const size_t end = std::min(word.find_first_of(",;:"), word.size());
  const std::string_view stem = std::string_view(word).substr(0, end);
  if (stem.ends_with("ies")) return word.replace(end - 3, 3, "y");
  const bool is_plural = stem.size() > 2 && stem.ends_with('s') && stem != "was" && stem != "has";
  return is_plural ? word.erase(end - 1, 1) : word;
}

}  // namespace

std::string_view Name(ViolationKind kind) {
  switch (kind) {
    case ViolationKind::kHang: return "hang";
    case ViolationKind::kDeadlock: return "deadlock";
    case ViolationKind::kWrongResult: return "wrong-result";
    case ViolationKind::kNeedlessFailure: return "needless-failure";
    case ViolationKind::kCompletion: return "completion";
    case ViolationKind::kMemory: return "memory";
    case ViolationKind::kLeak: return "leak";
    case ViolationKind::kCrash: return "crash";
    case ViolationKind::kOverrun: return "overrun";
    case ViolationKind::kOverBudget: return "over-budget";
    case ViolationKind::kIgnoredFailure: return "ignored-failure";
    case ViolationKind::kMisuse: return "misuse";
    case ViolationKind::kStoppedServing: return "stopped-serving";
  }
  return "unknown";
}

std::optional<ViolationKind> ViolationNamed(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(ViolationKind::kStoppedServing); ++i) {
    if (SameWord(name, Name(static_cast<ViolationKind>(i)))) return static_cast<ViolationKind>(i);
  }
  return std::nullopt;
}

std::string Headline(const Violation& violation) {
  std::string message = violation.message;
  std::ranges::replace_if(
      message, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  const std::string count =
      violation.count > 1 ? " (" + std::to_string(violation.count) + " scenarios)" : "";
  return "# " + std::string(Name(violation.kind)) + ": " + message + count + "\n";
}

std::string ToString(const Violation& violation) {
  std::string text = Headline(violation) + "seed " + std::to_string(violation.seed) + "\n";
  if (violation.variant != 0) text += "variant " + std::to_string(violation.variant) + "\n";
  if (violation.nic != Nic::kGeneric) text += "nic " + std::string(Name(violation.nic)) + "\n";
  for (const Rule& rule : violation.rules) text += ToString(rule) + "\n";
  return text;
}

void PrintTo(ViolationKind kind, std::ostream* out) { *out << Name(kind); }
void PrintTo(const Violation& violation, std::ostream* out) { *out << "\n" << ToString(violation); }

std::string CauseOf(ViolationKind kind, std::string_view gist) {
  std::string cause = std::string(Name(kind)) + ":";
  std::istringstream words(WithoutNumbers(gist));
  std::string previous;
  for (std::string word; words >> word; previous = word) {
    // "1 byte" and "2 bytes" are alike, and so are "5 us" and "5 ms".
    const bool is_counted = previous == "N" || previous == "N.N";
    if (is_counted && ParseDuration("1" + word.substr(0, word.find_first_of(",;")))) continue;
    cause += " " + (is_counted ? Singular(word) : word);
  }
  return cause;
}

ViolationKind KindOf(MisuseKind kind) {
  switch (kind) {
    case MisuseKind::kLocalKey:
    case MisuseKind::kRemoteKey:
    case MisuseKind::kBufferReuse: return ViolationKind::kMemory;
    case MisuseKind::kLeak:
    case MisuseKind::kInUse: return ViolationKind::kLeak;
    case MisuseKind::kOverrun: return ViolationKind::kOverrun;
    default: return ViolationKind::kMisuse;
  }
}

}  // namespace simverbs::sim
