#include "simverbs/mesh/line_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <vector>

#include "line_words.h"
#include "simverbs/errors.h"

namespace simverbs::mesh {
namespace {

// Both are for each input. A round of the largest mesh prints about 6 GiB.
constexpr uint64_t kMaxInputBytes = uint64_t{64} << 30;
constexpr uint64_t kMaxBytesBetweenLines = uint64_t{256} << 20;

// Bytes which show that an input has lines in a form that the reader would skip as noise. They are
// looked for everywhere, because `cat` may have put such a file behind a plain one.
struct Encoding {
  std::string_view mark;
  std::string_view advice;
};
using std::string_view_literals::operator""sv;
constexpr Encoding kEncodings[] = {
    {"\x1f\x8b\x08", "gzip data; unpack it with zcat"},
    {"\x28\xb5\x2f\xfd", "zstd data; unpack it with zstdcat"},
    {"\xfd\x37\x7a\x58\x5a", "xz data; unpack it with xzcat"},
    {"\x04\x22\x4d\x18", "lz4 data; unpack it with lz4cat"},
    {"1AY&SY", "bzip2 data; unpack it with bzcat"},
    {"PK\x03\x04", "a zip archive; unpack it with unzip"},
    {"_\0m\0e\0s\0h\0\""sv, "lines in UTF-16; convert them with iconv -f UTF-16 -t UTF-8"},
    {"_\0\0\0m\0\0\0e\0\0\0s\0\0\0h"sv,
     "lines in UTF-32; convert them with iconv -f UTF-32 -t UTF-8"},
};
constexpr size_t kLongestMark = 32;

// Empty if the bytes have no mark of another encoding.
std::string WhyNotPlainLines(std::string_view bytes) {
  for (const Encoding& encoding : kEncodings) {
    if (bytes.find(encoding.mark) != std::string_view::npos)
      return "has " + std::string(encoding.advice);
  }
  if (HasKeyWithVersion(bytes, R"({\"simverbs_mesh\":)"))
    return "has lines inside JSON strings; extract them with jq -r";
  return "";
}

}  // namespace

absl::Status ReadLines(const std::string& path, LineReader& reader,
                       const std::function<void()>& on_progress) {
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return ErrnoStatus(errno, "--merge: cannot read " + path);
  std::vector<char> piece(size_t{1} << 16);
  uint64_t bytes = 0;
  uint64_t bytes_at_last_line = 0;
  std::string recent;  // The piece, behind the end of the one before, since a mark may span both.
  std::string refusal;
  ssize_t got = 0;
  while (refusal.empty() && (got = read(fd, piece.data(), piece.size())) > 0) {
    const std::string_view text(piece.data(), static_cast<size_t>(got));
    const uint64_t lines = reader.lines();
    reader.Feed(text);
    on_progress();
    if (recent.size() > kLongestMark) recent.erase(0, recent.size() - kLongestMark);
    recent += text;
    refusal = WhyNotPlainLines(recent);
    bytes += text.size();
    if (reader.lines() != lines) bytes_at_last_line = bytes;
    if (bytes > kMaxInputBytes) refusal = "is over the limit of 64 GiB";
    if (bytes - bytes_at_last_line > kMaxBytesBetweenLines)
      refusal =
          "is over the limit of 256 MiB without a line of an rping --mesh; `grep simverbs_mesh` "
          "keeps only those";
  }
  absl::Status status = ErrnoStatus(got < 0 ? errno : 0, "--merge: cannot read " + path);
  close(fd);
  reader.Flush();
  if (refusal.empty()) return status;
  return absl::InvalidArgumentError("--merge: " + path + " " + refusal);
}

}  // namespace simverbs::mesh
