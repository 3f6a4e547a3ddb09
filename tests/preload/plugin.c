// A library that opens a device while the loader holds its lock.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void open_a_device(void) {
  // Meanwhile another thread makes its first calls.
  usleep(200000);
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (ibv_close_device(ibv_open_device(devices[0])) == 0) puts("the plugin opened a device");
  ibv_free_device_list(devices);
}
