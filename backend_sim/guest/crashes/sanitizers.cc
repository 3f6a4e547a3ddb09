// Notes each report of a sanitizer as its runtime makes it.
//
// Every runtime passes what it prints to the hook __sanitizer_on_print, on the thread that is at
// fault, wherever the text then goes. Nothing that the program prints gets there. The other hooks
// would not do: options turn the summary off, and a death callback misses errors that are survived.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string_view>

#include "crashes/empty_hook.h"
#include "crashes/fault_stack.h"
#include "crashes/notes.h"

extern "C" {
[[gnu::weak]] void __sanitizer_set_report_path(const char* path);
[[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());
}

namespace simverbs::preload {
namespace {

constexpr char kPrintHook[] = "__sanitizer_on_print";
constexpr size_t kNone = std::string_view::npos;

PrintHook next_print_hook = nullptr;

// Calls no function of libc, as a sanitizer checks those even while it reports.
size_t PlaceOf(std::string_view words, std::string_view text) {
  for (size_t at = 0; at + words.size() <= text.size(); ++at) {
    size_t same = 0;
    while (same < words.size() && text[at + same] == words[same]) ++same;
    if (same == words.size()) return at;
  }
  return kNone;
}

// "AddressSanitizer: heap-use-after-free" from a report's first line, and nothing from any other.
std::string_view ErrorIn(std::string_view line) {
  const size_t colon = PlaceOf("Sanitizer: ", line);
  if (colon == kNone) return {};
  size_t start = colon;
  while (start > 0 && line[start - 1] != ' ') --start;
  if (std::min(PlaceOf("ERROR: ", line), PlaceOf("WARNING: ", line)) >= start) return {};
  // Addresses and sizes follow the kind.
  for (const std::string_view end : {" on ", " (", " 0x", ": memory ", " in "})
    line = line.substr(0, PlaceOf(end, line));
  return line.substr(std::min(start, line.size()));
}

// The kind is the start of `text` without its numbers, as in "index out of bounds for type".
void NoteUndefinedBehavior(std::string_view text) {
  while (text.starts_with('\033'))
    text.remove_prefix(std::min(PlaceOf("m", text), text.size() - 1) + 1);
  for (const std::string_view end : {":", " '", "\033"}) text = text.substr(0, PlaceOf(end, text));
  std::array<char, 128> message;
  size_t size = 0;
  const auto add = [&](std::string_view words) {
    for (const char letter : words.substr(0, message.size() - size)) message[size++] = letter;
  };
  add("UndefinedBehaviorSanitizer:");
  while (!text.empty()) {
    const std::string_view word = text.substr(0, PlaceOf(" ", text));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (std::ranges::any_of(word, [](char letter) { return letter >= '0' && letter <= '9'; }))
      continue;
    add(" ");
    add(word);
  }
  NoteSanitizersReport(channel::kSanitizersError, {message.data(), size},
                       FaultStack::Take().frames());
}

// LeakSanitizer lists its leaks, each with the stack that allocated it. It holds a lock meanwhile.
class LeakList {
 public:
  void Start() {
    is_open_ = true;
    has_direct_leak_ = false;
  }

  void Read(std::string_view line) {
    if (!is_open_) return;
    if (const size_t frame = PlaceOf(" 0x", line); is_in_leak_ && PlaceOf(" #", line) < frame) {
      if (frame != kNone && stack_.depth < stack_.addresses.size())
        std::from_chars(line.begin() + frame + 3, line.end(), stack_.addresses[stack_.depth++], 16);
      return;
    }
    if (is_in_leak_ && (stack_.depth != 0 || line.empty())) {
      NoteSanitizersReport(channel::kSanitizersLeak, "LeakSanitizer: memory leak", stack_.frames());
      is_in_leak_ = false;
    }
    // Indirect leaks come last, and follow from the direct ones if there are any.
    const bool is_direct = PlaceOf("Direct leak of ", line) != kNone;
    has_direct_leak_ |= is_direct;
    if (is_direct || (!has_direct_leak_ && PlaceOf("Indirect leak of ", line) != kNone)) {
      is_in_leak_ = true;
      stack_.depth = 0;
    }
  }

 private:
  bool is_open_ = false;
  bool has_direct_leak_ = false;
  bool is_in_leak_ = false;
  FaultStack stack_;
};

constinit LeakList leak_list;

void ReadLine(std::string_view line) {
  constexpr std::string_view kUndefined = " runtime error: ";
  const std::string_view error = ErrorIn(line);
  if (PlaceOf("LeakSanitizer: detected memory leaks", error) == 0) {
    leak_list.Start();
  } else if (!error.empty()) {
    NoteSanitizersReport(channel::kSanitizersError, error, FaultStack::Take().frames());
  } else if (const size_t start = PlaceOf(kUndefined, line); start != kNone) {
    NoteUndefinedBehavior(line.substr(start + kUndefined.size()));
  } else {
    leak_list.Read(line);
  }
}

void OnPrint(const char* text) {
  while (*text != '\0') {
    const char* end = text;
    while (*end != '\0' && *end != '\n') ++end;
    ReadLine({text, end});
    text = *end == '\n' ? end + 1 : end;
  }
}

void OnSanitizersDeath() {
  NoteSanitizersReport(channel::kSanitizersError, "a sanitizer's fatal report",
                       FaultStack::Take().frames());
}

void OnPrintAndPassOn(const char* text) {
  OnPrint(text);
  if (next_print_hook != nullptr) next_print_hook(text);
}

}  // namespace
}  // namespace simverbs::preload

extern "C" void __sanitizer_on_print(const char* text) {
  simverbs::preload::OnPrintAndPassOn(text);
}

namespace simverbs::preload {
namespace {

[[gnu::constructor]] void WatchSanitizers() {
  const bool has_runtime = __sanitizer_set_report_path != nullptr;
  if (has_runtime) next_print_hook = reinterpret_cast<PrintHook>(dlsym(RTLD_NEXT, kPrintHook));
  if (!NotesCrashes()) return;

  // A runtime that is linked into the program calls its own hook, and never ours.
  void* hook = HookBeforeOurs(kPrintHook, reinterpret_cast<void*>(&__sanitizer_on_print));
  if (hook == nullptr || ReplaceEmptyHook(hook, OnPrint)) return;
  // The program has a use of its own for that hook.
  if (__sanitizer_set_death_callback != nullptr) __sanitizer_set_death_callback(OnSanitizersDeath);
}

}  // namespace
}  // namespace simverbs::preload
