// A worker that says what a file holds, whatever it is asked, and ends once that has been read.
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int count, char** arguments) {
  const int file = count == 2 ? open(arguments[1], O_RDONLY) : -1;
  while (sendfile(STDOUT_FILENO, file, nullptr, 1 << 20) > 0) {
  }
  // Ending sooner would make the client's next request fail, and it would read no further.
  pollfd hangup = {.fd = STDOUT_FILENO};
  for (int unread = 0; ioctl(STDOUT_FILENO, SIOCOUTQ, &unread) == 0 && unread > 0;) {
    if (poll(&hangup, 1, 1) > 0) break;
  }
  return file < 0 ? 1 : 0;
}
