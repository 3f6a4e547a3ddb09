// Registers more than it has allocated, which AddressSanitizer alone cannot see.
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  char* buffer = malloc(100);
  ibv_dereg_mr(ibv_reg_mr(pd, buffer, 128, IBV_ACCESS_LOCAL_WRITE));
  // With an argument, the sanitizer has something of its own to report.
  if (argc > 1) buffer[strlen(argv[1]) * 25] = 1;
  free(buffer);
  ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  return 0;
}
