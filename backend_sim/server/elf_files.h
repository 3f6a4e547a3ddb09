// The symbols and debugging information of programs' files, as libdw reads them.
#pragma once

#include <elfutils/libdwfl.h>

#include <string>

namespace simverbs::server {

// Null for what is not an ELF file. Each is read once. The result is good until the next call.
Dwfl_Module* ModuleOf(const std::string& file);

// The demangled name of the symbol that covers `address`, or nothing.
std::string SymbolAt(Dwfl_Module* module, Dwarf_Addr address);

// The compilation unit that covers `address`, or null. It turns `address` into the unit's own.
Dwarf_Die* UnitAt(Dwfl_Module* module, Dwarf_Addr& address);

}  // namespace simverbs::server
