#include <stdio.h>
#include <string.h>

#include "kit.h"

bool has_bug = false;

static const struct reported_case* case_named(const char* name) {
  const struct reported_case* const lists[] = {completion_cases, dialling_cases, follow_up_cases,
                                               memory_cases,     posting_cases,  service_cases,
                                               start_up_cases,   teardown_cases, NULL};
  for (const struct reported_case* const* list = lists; *list != NULL; ++list) {
    for (const struct reported_case* each = *list; each->name != NULL; ++each) {
      if (strcmp(each->name, name) == 0) return each;
    }
  }
  return NULL;
}

static int usage(void) {
  fputs("usage: planted_reported CASE bug|fixed [serve]\n", stderr);
  return 2;
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return usage();
  const struct reported_case* chosen = case_named(argv[1]);
  has_bug = strcmp(argv[2], "bug") == 0;
  if (chosen == NULL || (!has_bug && strcmp(argv[2], "fixed") != 0)) return usage();
  const bool is_server = argc == 4;
  if (is_server && (chosen->serve == NULL || strcmp(argv[3], "serve") != 0)) return usage();

  setvbuf(stdout, NULL, _IOLBF, 0);
  const bool succeeded = is_server ? chosen->serve() : chosen->run();
  close_end(&local);
  close_end(&remote);
  return succeeded ? 0 : 1;
}
