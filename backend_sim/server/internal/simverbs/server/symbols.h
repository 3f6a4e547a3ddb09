// From a place in a program to the name of its function. Safe on any thread.
#pragma once

#include <string>

#include "simverbs/wire/calls.h"

namespace simverbs::server {

// Empty if no symbol of the file covers the address.
std::string SymbolAt(const wire::NameSite::Frame& frame);
// Whether it is one of the functions that rdma-core's headers put into a program.
bool IsFromAHeader(std::string_view function);

// The innermost function that is the program's own, and not one of those that rdma-core's headers
// put into it. Where the file has no symbols, "file+0x1234", which addr2line takes.
std::string FunctionAt(const wire::NameSite& site);

}  // namespace simverbs::server
