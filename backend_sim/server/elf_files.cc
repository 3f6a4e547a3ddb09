#include "elf_files.h"

#include <cxxabi.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace simverbs::server {
namespace {

std::string WithoutVersion(const std::string& name) { return name.substr(0, name.find('@')); }

std::string Demangle(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain != nullptr && std::string_view(name).starts_with("_Z") ? plain.get() : name;
}

}  // namespace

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

std::string SymbolAt(Dwfl_Module* module, Dwarf_Addr address) {
  GElf_Sym symbol{};
  GElf_Off offset = 0;
  const char* name =
      dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  return name != nullptr && offset < symbol.st_size ? Demangle(WithoutVersion(name).c_str()) : "";
}

// It asks each compilation unit, because clang writes no table from addresses to units.
Dwarf_Die* UnitAt(Dwfl_Module* module, Dwarf_Addr& address) {
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) <= 0) continue;
    address -= bias;
    return unit;
  }
  return nullptr;
}

}  // namespace simverbs::server
