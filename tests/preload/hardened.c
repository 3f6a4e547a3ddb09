// Asks libc about its host, as host1 of two. It is built plainly, and as distributions build.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <arpa/inet.h>
#include <glob.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

// A size that the compiler cannot know makes it call the checking variants.
static volatile size_t room = 128;

static void show_names(void) {
  char text[128] = "";
  if (gethostname(text, room) == 0) printf("gethostname %s\n", text);
  struct utsname system;
  if (uname(&system) == 0) printf("uname %s\n", system.nodename);
  struct hostent entry, *found = NULL;
  char storage[1024];
  int error = 0;
  if (gethostbyname_r("host0", &entry, storage, sizeof storage, &found, &error) == 0 && found)
    printf("gethostbyname_r %s\n", inet_ntop(AF_INET, found->h_addr_list[0], text, sizeof text));
  struct if_nameindex* interfaces = if_nameindex();
  for (const struct if_nameindex* at = interfaces; at->if_index != 0; ++at)
    printf("if_nameindex %s\n", at->if_name);
  if_freenameindex(interfaces);
}

static void show_files(void) {
  glob_t files;
  if (glob("/sys/class/infiniband/*", 0, NULL, &files) == 0) printf("glob %s\n", files.gl_pathv[0]);
  char target[128] = "";
  if (readlink("/sys/class/net/simnet1/device", target, room - 1) > 0)
    printf("readlink %s\n", strrchr(target, '/') + 1);
}

static void show_senders(void) {
  const int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "simnet1", sizeof "simnet1") == 0)
    puts("SO_BINDTODEVICE simnet1");
  struct sockaddr_in own = {.sin_family = AF_INET}, from = {0};
  socklen_t size = sizeof own;
  inet_pton(AF_INET, "192.0.2.2", &own.sin_addr);
  if (bind(fd, (struct sockaddr*)&own, size) != 0) return;
  getsockname(fd, (struct sockaddr*)&own, &size);
  for (int i = 0; i < 2; ++i) sendto(fd, "x", 1, 0, (struct sockaddr*)&own, size);
  char data[128];
  if (recvfrom(fd, data, room, 0, (struct sockaddr*)&from, &size) == 1)
    printf("recvfrom %s\n", inet_ntoa(from.sin_addr));
  struct iovec part = {data, sizeof data};
  struct mmsghdr message = {
      .msg_hdr = {.msg_name = &from, .msg_namelen = size, .msg_iov = &part, .msg_iovlen = 1}};
  if (recvmmsg(fd, &message, 1, 0, NULL) == 1) printf("recvmmsg %s\n", inet_ntoa(from.sin_addr));
}

int main(void) {
  show_names();
  show_files();
  show_senders();
  return 0;
}
