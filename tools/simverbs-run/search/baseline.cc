#include "search/baseline.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "simverbs/errors.h"
#include "simverbs/faults/causes.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::runner {
namespace {

constexpr char kHeading[] = "simverbs baseline 1";
constexpr size_t kMostBaselineBytes = 16 << 20;

// What is wrong with a baseline's first line, if anything is.
std::string WhyNotAHeading(const std::string& line) {
  if (Lower(line) == kHeading) return "";
  if (Lower(line).starts_with("simverbs baseline "))
    return "this release reads only " + Quote(kHeading) + ", and the file is " + Quote(line);
  return "a baseline starts with " + Quote(kHeading) + ", not " + Quote(line) +
         "; --write-baseline makes one";
}

// With its kind as a search writes it; nothing if it has no known kind.
std::optional<std::string> CauseIn(const std::string& line) {
  const size_t colon = line.find(':');
  const std::optional<sim::ViolationKind> kind = sim::ViolationNamed(line.substr(0, colon));
  if (!kind || colon == std::string::npos) return std::nullopt;
  return std::string(Name(*kind)) + line.substr(colon);
}

}  // namespace

absl::StatusOr<Baseline> Baseline::Read(const std::string& path) {
  const TextFile file = ReadTextFile(path, kMostBaselineBytes);
  if (file.error != 0) return ErrnoStatus(file.error, path + ": cannot read the baseline");
  size_t number = 0;
  const auto refuse = [&](const std::string& why) {
    return absl::InvalidArgumentError(path + ":" + std::to_string(number) + ": " + why);
  };
  Baseline baseline;
  bool has_heading = false;
  std::string comments;
  for (const std::string& raw : LinesOf(file.text)) {
    ++number;
    if (IsBinary(raw)) return refuse("this is a binary file, and a baseline is text");
    const std::string line = WithSingleBlanks(raw);
    if (line.starts_with('#')) comments += raw + "\n";
    if (line.empty() || line.starts_with('#')) continue;
    if (!std::exchange(has_heading, true)) {
      if (const std::string why = WhyNotAHeading(line); !why.empty()) return refuse(why);
      baseline.preamble_ = std::exchange(comments, "");
    } else if (const std::optional<std::string> cause = CauseIn(line)) {
      baseline.comments_[*cause] += std::exchange(comments, "");
    } else {
      return refuse("expected a finding, such as 'crash: ...', not " + Quote(line));
    }
  }
  if (file.text.size() > kMostBaselineBytes) return refuse("the file is over the limit of 16 MiB");
  number = std::max<size_t>(number, 1);
  if (!has_heading) return refuse(WhyNotAHeading(""));
  baseline.postscript_ = comments;
  return baseline;
}

std::set<std::string> Baseline::causes() const {
  std::set<std::string> causes;
  for (const auto& [cause, comment] : comments_) causes.insert(cause);
  return causes;
}

std::string Baseline::Rewritten(const std::set<std::string>& new_causes) const {
  std::string text = preamble_ + kHeading + "\n";
  for (const std::string& cause : new_causes)
    text += (Accepts(cause) ? comments_.at(cause) : "") + cause + "\n";
  return text + postscript_;
}

}  // namespace simverbs::tools::runner
