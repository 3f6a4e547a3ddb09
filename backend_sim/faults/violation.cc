// The words of a violation, which both searches use.
#include <algorithm>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>

#include "simverbs/faults/causes.h"
#include "simverbs/sim/violation.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {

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
  }
  return "unknown";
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
  std::string cause(Name(kind));
  std::istringstream words(WithoutNumbers(gist));
  std::string previous;
  for (std::string word; words >> word; previous = word) {
    // "1 byte" and "2 bytes" are alike, and so are "5 us" and "5 ms".
    if (previous != "N" && previous != "N.N") cause += " " + word;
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
