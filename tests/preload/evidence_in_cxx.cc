// What evidence.c cannot show of a C++ program.
#include <ftw.h>

#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace store {
namespace {

volatile int unknown = 0;

template <typename Item>
struct Queue {
  [[gnu::noinline]] Item Pop(int count) const {
    if (unknown < count) throw std::runtime_error("empty");
    return Item();
  }
};

}  // namespace

// With optimisation this jumps to Pop, and so has no frame.
[[gnu::noinline]] long Drain(const Queue<long>& queue, int count) { return queue.Pop(count); }

}  // namespace store

// NOLINTNEXTLINE(bugprone-exception-escape): that is the bug.
int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "catch") {
    try {
      const auto visit = [](const char* path, const struct stat*, int) -> int {
        throw std::runtime_error(path);
      };
      ftw("/sys/class/infiniband", visit, 1);
    } catch (const std::runtime_error&) {
      std::puts("caught");
    }
    return 0;
  }
  const store::Queue<long> queue;
  const std::function<void()> work = [&] { std::printf("%ld\n", store::Drain(queue, argc)); };
  work();
}
