/* QEMU lacks the system call through which the line sampler reads memory. This stands in for it. */
#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

__attribute__((visibility("hidden"))) ssize_t process_vm_readv(
    pid_t self, const struct iovec *to, unsigned long one, const struct iovec *from) {
    /* QEMU checks that a buffer can be read before it looks at the descriptor. */
    if (write(-1, from->iov_base, from->iov_len) < 0 && errno == EFAULT) return -1;
    memcpy(to->iov_base, from->iov_base, from->iov_len);
    return from->iov_len;
}
