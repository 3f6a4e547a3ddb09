#include "simverbs/server/symbols.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "simverbs/text/format.h"

namespace simverbs::server {
namespace {

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string WithoutVersion(const std::string& name) { return name.substr(0, name.find('@')); }

std::string Demangle(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain != nullptr && std::string_view(name).starts_with("_Z") ? plain.get() : name;
}

// Null for what is not an ELF file. Each is read once, and kept.
Dwfl_Module* ModuleOf(const std::string& file) {
  constexpr size_t kMostFiles = 256;
  static constexpr Dwfl_Callbacks kCallbacks = {nullptr, dwfl_standard_find_debuginfo,
                                                dwfl_offline_section_address, nullptr};
  struct Opened {
    std::unique_ptr<Dwfl, void (*)(Dwfl*)> session{dwfl_begin(&kCallbacks), dwfl_end};
    Dwfl_Module* module = nullptr;
  };
  static std::map<std::string, Opened> opened;
  if (const auto known = opened.find(file); known != opened.end()) return known->second.module;
  // A process names the file, and anything else might block a read for ever.
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return nullptr;
  if (opened.size() == kMostFiles) opened.clear();
  Opened& entry = opened[file];
  entry.module = dwfl_report_elf(entry.session.get(), "", file.c_str(), -1, 0, true);
  dwfl_report_end(entry.session.get(), nullptr, nullptr);
  return entry.module;
}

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

// It asks each compilation unit, because clang writes no table from addresses to units.
std::string LineAt(Dwfl_Module* module, Dwarf_Addr address) {
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) <= 0) continue;
    Dwarf_Line* row = dwarf_getsrc_die(unit, address - bias);
    const char* file = dwarf_linesrc(row, nullptr, nullptr);
    int line = 0;
    if (file == nullptr || dwarf_lineno(row, &line) != 0) return "";
    if (IsRdmaHeader(file)) LeaveHeaders(*unit, address - bias, file, line);
    return file != nullptr ? BaseName(file) + ":" + std::to_string(line) : "";
  }
  return "";
}

}  // namespace

bool SourcePlace::is_from_a_header() const {
  const std::string_view bare =
      std::string_view(function).substr(std::min(function.find_first_not_of('_'), function.size()));
  return bare.starts_with("ibv_") || bare.starts_with("rdma_post_") ||
         bare.starts_with("rdma_reg_") || bare.starts_with("gthread_") || bare.starts_with("std::");
}

bool IsProgramsOwn(const wire::NameSite::Frame& frame) {
  const auto is_library = [name = BaseName(frame.file)](std::string_view start) {
    return name.starts_with(start);
  };
  constexpr std::string_view kLibraries[] = {"libc.so",     "libstdc++",  "libgcc",
                                             "libsimverbs", "libibverbs", "librdmacm"};
  return std::ranges::none_of(kLibraries, is_library);
}

SourcePlace Locate(const wire::NameSite::Frame& frame) {
  SourcePlace place{BaseName(frame.file) + Format("+0x%" PRIx64, frame.address)};
  Dwfl_Module* module = ModuleOf(frame.file);
  if (module == nullptr) return place;
  GElf_Sym symbol{};
  GElf_Off offset = 0;
  const char* name =
      dwfl_module_addrinfo(module, frame.address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (name != nullptr && offset < symbol.st_size)
    place.function = Demangle(WithoutVersion(name).c_str());
  place.line = LineAt(module, frame.address);
  return place;
}

SourcePlace Locate(const wire::NameSite& site) {
  // Users' suppressions have these names, or the lack of one.
  constexpr size_t kFramesTried = 3;
  for (const wire::NameSite::Frame& frame :
       std::span(site.frames).first(std::min(site.frames.size(), kFramesTried))) {
    if (SourcePlace place = Locate(frame); !place.is_from_a_header()) return place;
  }
  return {};
}

}  // namespace simverbs::server
