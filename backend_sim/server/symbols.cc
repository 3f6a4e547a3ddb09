#include "simverbs/server/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "elf_files.h"
#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool IsRdmaHeader(std::string_view file) {
  return file.ends_with("infiniband/verbs.h") || file.ends_with("rdma/rdma_verbs.h");
}

// Moves `file` and `line` out of rdma-core's inline functions, to the program's call of them.
void LeaveHeaders(Dwarf_Die& unit, Dwarf_Addr address, const char*& file, int& line) {
  Dwarf_Files* files = nullptr;
  Dwarf_Die* innermost = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0 ||
      dwarf_getscopes(&unit, address, &innermost) <= 0)
    return;
  Dwarf_Die* scopes = nullptr;
  const int count = std::max(dwarf_getscopes_die(innermost, &scopes), 0);
  for (Dwarf_Die& scope : std::span(scopes, static_cast<size_t>(count))) {
    Dwarf_Attribute attribute;
    Dwarf_Word file_index = 0;
    Dwarf_Word call_line = 0;
    if (file == nullptr || !IsRdmaHeader(file)) break;
    if (dwarf_formudata(dwarf_attr(&scope, DW_AT_call_file, &attribute), &file_index) != 0 ||
        dwarf_formudata(dwarf_attr(&scope, DW_AT_call_line, &attribute), &call_line) != 0)
      continue;
    file = dwarf_filesrc(files, file_index, nullptr, nullptr);
    line = static_cast<int>(call_line);
  }
  std::free(scopes);
  std::free(innermost);
}

std::string LineAt(Dwfl_Module* module, Dwarf_Addr address) {
  Dwarf_Die* unit = UnitAt(module, address);
  if (unit == nullptr) return "";
  Dwarf_Line* row = dwarf_getsrc_die(unit, address);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  int line = 0;
  if (file == nullptr || dwarf_lineno(row, &line) != 0) return "";
  if (IsRdmaHeader(file)) LeaveHeaders(*unit, address, file, line);
  return file != nullptr ? BaseName(file) + ":" + std::to_string(line) : "";
}

}  // namespace

bool SourcePlace::is_from_a_header() const {
  const std::string_view bare =
      std::string_view(function).substr(std::min(function.find_first_not_of('_'), function.size()));
  return bare.starts_with("ibv_") || bare.starts_with("rdma_post_") ||
         bare.starts_with("rdma_reg_") || bare.starts_with("gthread_") || bare.starts_with("std::");
}

bool IsProgramsOwn(const channel::NameSite::Frame& frame) {
  const auto is_library = [name = BaseName(frame.file)](std::string_view start) {
    return name.starts_with(start);
  };
  constexpr std::string_view kLibraries[] = {"libc.so",     "libstdc++",  "libgcc",
                                             "libsimverbs", "libibverbs", "librdmacm"};
  return std::ranges::none_of(kLibraries, is_library);
}

SourcePlace Locate(const channel::NameSite::Frame& frame) {
  SourcePlace place{BaseName(frame.file) + Format("+0x%" PRIx64, frame.address)};
  Dwfl_Module* module = ModuleOf(frame.file);
  if (module == nullptr) return place;
  place.function = SymbolAt(module, frame.address);
  place.line = LineAt(module, frame.address);
  return place;
}

SourcePlace Locate(const channel::NameSite& site) {
  // Users' suppressions have these names, or the lack of one.
  constexpr size_t kFramesTried = 3;
  for (const channel::NameSite::Frame& frame :
       std::span(site.frames).first(std::min(site.frames.size(), kFramesTried))) {
    if (SourcePlace place = Locate(frame); !place.is_from_a_header()) return place;
  }
  return {};
}

}  // namespace simverbs::server
