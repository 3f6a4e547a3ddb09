// A library whose constructor runs before the preload library's, and uses the allocator and
// dlerror.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void LookForWhatIsNotThere(void) {
  const void* found = dlsym(RTLD_DEFAULT, "no_such_function");
  char* word = strdup("early");
  char* moved = realloc(word, 1 << 20);
  if (found != NULL || moved == NULL) abort();
  printf("%s: %s\n", moved, dlerror());
  free(moved);
}
