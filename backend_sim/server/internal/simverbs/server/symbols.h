// From an address in a program to its place in the source, by elfutils' libdw.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "simverbs/channel/calls.h"

namespace simverbs::server {

struct SourcePlace {
  // Whether the function is one of those that the headers of rdma-core or of the C++ library put
  // into a program.
  bool is_from_a_header() const;
  // The function; or where the file has no symbols, `offset`.
  const std::string& name() const { return function.empty() ? offset : function; }

  std::string offset{};    // "server+0x1234", which addr2line takes.
  std::string function{};  // Empty if no symbol covers the address.
  std::string line{};      // "server.c:120"; empty without debugging information.
};

// False in the C and C++ libraries, in rdma-core's and in ours.
bool IsProgramsOwn(const channel::NameSite::Frame& frame);

SourcePlace Locate(const channel::NameSite::Frame& frame);
// That of the innermost frame which is the program's own.
SourcePlace Locate(const channel::NameSite& site);

// The innermost `most` of the program's own functions in a stack, innermost first and ending at
// main. They are the same after a rebuild: inlined functions are among them if there is debugging
// information, each is named once, and a name has no parameters, template arguments or suffix of
// the optimiser's. Runtimes, such as the C++ library, glog and the sanitizers, are left out. A
// stripped program has none.
std::vector<std::string> OwnFunctionsIn(std::span<const channel::NameSite::Frame> frames,
                                        size_t most);

}  // namespace simverbs::server
