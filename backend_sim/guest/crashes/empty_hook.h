// Overrides, at run time, a sanitizer's weak hook that a program has linked in.
#pragma once

namespace simverbs::preload {

using PrintHook = void (*)(const char* text);

// The definition of `name` that a sanitizer's runtime calls, or null if that is `ours`.
void* HookBeforeOurs(const char* name, void* ours);

// Makes `hook` jump to `replacement`, if it does nothing now. Returns whether it has.
bool ReplaceEmptyHook(void* hook, PrintHook replacement);

}  // namespace simverbs::preload
