// Any bytes as a fault script. What is accepted must be valid, and print as a line that reads back
// as the same rule; what is refused must have a reason.
#include <cstdlib>

#include "simverbs/faults/traits.h"
#include "simverbs/sim/script.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace simverbs::sim;
  const Script script =
      ParseScript({reinterpret_cast<const char*>(data), size}, {.keywords = {"options", "expect"}});
  if (script.error && ToString(*script.error, "file").size() < 10) std::abort();
  for (const Rule& rule : script.rules) {
    const Script again = ParseScript(ToString(rule));
    if (!WhyInvalid(rule).empty() || again.rules != std::vector{rule}) std::abort();
  }
  return 0;
}
