// The functions on bytes that the compiler calls by itself. They are hidden, so this library uses
// them in place of those which a sanitizer has put in front of libc's.
#include <cstddef>

extern "C" {

void* memcpy(void* to, const void* from, size_t count) {
  void* next = to;
  asm volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(count) : : "memory");
  return to;
}

void* memmove(void* to, const void* from, size_t count) {
  if (to <= from) return memcpy(to, from, count);
  while (count-- != 0) static_cast<char*>(to)[count] = static_cast<const char*>(from)[count];
  return to;
}

void* memset(void* to, int byte, size_t count) {
  void* next = to;
  asm volatile("rep stosb" : "+D"(next), "+c"(count) : "a"(byte) : "memory");
  return to;
}

int memcmp(const void* left, const void* right, size_t count) {
  const auto* a = static_cast<const unsigned char*>(left);
  const auto* b = static_cast<const unsigned char*>(right);
  for (size_t i = 0; i < count; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}

int bcmp(const void* left, const void* right, size_t count) { return memcmp(left, right, count); }

void* memchr(const void* bytes, int wanted, size_t count) {
  for (const auto* at = static_cast<const char*>(bytes); count-- != 0; ++at) {
    if (*at == static_cast<char>(wanted)) return const_cast<char*>(at);
  }
  return nullptr;
}

size_t strlen(const char* text) {
  size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

}  // extern "C"

asm(".hidden memcpy, memmove, memset, memcmp, bcmp, memchr, strlen");
