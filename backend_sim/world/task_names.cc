#include "task_names.h"

#include <cxxabi.h>

#include <cstdlib>
#include <string>
#include <typeinfo>

namespace simverbs::sim {

std::string NameOf(const Task& task) {
  const char* mangled = typeid(task).name();
  char* plain = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  std::string name = plain != nullptr ? plain : mangled;
  std::free(plain);
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace simverbs::sim
