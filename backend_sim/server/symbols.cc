#include "simverbs/server/symbols.h"

#include <cxxabi.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "descriptor.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

constexpr uint64_t kLargestTableBytes = uint64_t{256} << 20;

// Empty if the file does not hold them all.
template <typename T>
std::vector<T> ReadArray(const Descriptor& file, uint64_t offset, uint64_t bytes) {
  if (bytes > kLargestTableBytes) return {};
  std::vector<T> items(bytes / sizeof(T));
  const size_t wanted = items.size() * sizeof(T);
  if (pread(file.get(), items.data(), wanted, static_cast<off_t>(offset)) !=
      static_cast<ssize_t>(wanted))
    return {};
  return items;
}

std::string Demangle(const std::string& name) {
  char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  if (plain == nullptr) return name;
  std::string text = plain;
  std::free(plain);
  return text;
}

}  // namespace

std::string SymbolAt(const wire::NameSite::Frame& frame) {
  const Descriptor file(open(frame.file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const std::vector<Elf64_Ehdr> header = ReadArray<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0) return "";
  const auto sections =
      ReadArray<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if ((table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) ||
        table.sh_link >= sections.size())
      continue;
    for (const Elf64_Sym& symbol : ReadArray<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC ||
          frame.address - symbol.st_value >= symbol.st_size)
        continue;
      std::array<char, 512> name{};
      const auto offset = static_cast<off_t>(sections[table.sh_link].sh_offset + symbol.st_name);
      if (pread(file.get(), name.data(), name.size() - 1, offset) > 0) return Demangle(name.data());
    }
  }
  return "";
}

bool IsFromAHeader(std::string_view function) {
  function.remove_prefix(std::min(function.find_first_not_of('_'), function.size()));
  return function.starts_with("ibv_") || function.starts_with("rdma_post_") ||
         function.starts_with("rdma_reg_");
}

std::string FunctionAt(const wire::NameSite& site) {
  for (const wire::NameSite::Frame& frame : site.frames) {
    std::string function = SymbolAt(frame);
    if (function.empty())
      return frame.file.substr(frame.file.rfind('/') + 1) + Format("+0x%" PRIx64, frame.address);
    if (!IsFromAHeader(function)) return function;
  }
  return "";
}

}  // namespace simverbs::server
