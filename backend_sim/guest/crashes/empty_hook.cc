#include "crashes/empty_hook.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "libc/next.h"

namespace simverbs::preload {
namespace {

// Empty if they do not lie within the file.
template <typename Item>
std::span<const Item> ItemsAt(std::string_view file, size_t offset, size_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset) return {};
  return {reinterpret_cast<const Item*>(file.data() + offset), bytes / sizeof(Item)};
}

// 0 if the file has no such symbol.
uintptr_t ValueOfSymbol(std::string_view file, std::string_view name) {
  const auto header = ItemsAt<ElfW(Ehdr)>(file, 0, sizeof(ElfW(Ehdr)));
  if (header.empty()) return 0;
  const auto sections =
      ItemsAt<ElfW(Shdr)>(file, header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  for (const auto& table : sections) {
    if (table.sh_type != SHT_SYMTAB || table.sh_link >= sections.size()) continue;
    for (const auto& symbol : ItemsAt<ElfW(Sym)>(file, table.sh_offset, table.sh_size)) {
      const auto text =
          ItemsAt<char>(file, sections[table.sh_link].sh_offset + symbol.st_name, name.size() + 1);
      if (!text.empty() && text.back() == '\0' && name == text.data()) return symbol.st_value;
    }
  }
  return 0;
}

// A function of the program's that is not exported, or null.
void* FindInProgram(const char* name) {
  const int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return nullptr;
  const auto size = static_cast<size_t>(lseek(fd, 0, SEEK_END));
  void* file = SIMVERBS_NEXT(mmap)(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (file == MAP_FAILED) return nullptr;
  const uintptr_t value = ValueOfSymbol({static_cast<const char*>(file), size}, name);
  SIMVERBS_NEXT(munmap)(file, size);
  return value != 0 ? reinterpret_cast<void*>(_r_debug.r_map->l_addr + value) : nullptr;
}

}  // namespace

void* HookBeforeOurs(const char* name, void* ours) {
  if (void* first = dlsym(RTLD_DEFAULT, name); first != ours) return first;
  // g++'s static runtimes export no hook, but they give themselves away by wrapping sigaction.
  Dl_info wrapper{};
  dladdr(dlsym(RTLD_DEFAULT, "sigaction"), &wrapper);
  Dl_info own{};
  dladdr(ours, &own);
  return wrapper.dli_fbase != own.dli_fbase ? FindInProgram(name) : nullptr;
}

bool ReplaceEmptyHook([[maybe_unused]] void* hook, [[maybe_unused]] PrintHook replacement) {
#ifdef __x86_64__
  using namespace std::string_view_literals;
  constexpr size_t kAlignment = 16;
  constexpr std::string_view kEndbr64 = "\xf3\x0f\x1e\xfa";
  constexpr std::string_view kReturn = "\xc3";
  // All that int3 and the long forms of nop are made of.
  constexpr std::string_view kPadding = "\xcc\x90\x66\x2e\x0f\x1f\x84\x80\x44\x40\x00"sv;
  const auto address = reinterpret_cast<uintptr_t>(hook);
  if (address % kAlignment != 0) return false;
  std::string_view code(static_cast<const char*>(hook), kAlignment);
  if (code.starts_with(kEndbr64)) code.remove_prefix(kEndbr64.size());
  if (!code.starts_with(kReturn) || code.find_first_not_of(kPadding, 1) != std::string_view::npos)
    return false;

  struct [[gnu::packed]] Jump {
    uint16_t move_to_rax = 0xb848;
    PrintHook target;
    uint16_t jump_to_rax = 0xe0ff;
  };
  const Jump jump{.target = replacement};
  const auto page_size = static_cast<size_t>(getpagesize());
  void* page = static_cast<char*>(hook) - address % page_size;
  if (mprotect(page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  __builtin_memcpy(const_cast<char*>(code.data()), &jump, sizeof jump);
  mprotect(page, page_size, PROT_READ | PROT_EXEC);
  return true;
#else
  return false;
#endif
}

}  // namespace simverbs::preload
