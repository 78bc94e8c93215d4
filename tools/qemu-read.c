/* QEMU lacks the system call through which the line sampler reads memory. This stands in for it,
   by way of a file in memory, so that a page that is unmapped meanwhile is an error and no crash. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PRIVATE_DESCRIPTOR = 900, BYTES_FOR_A_THREAD = 1 << 16 };

__attribute__((visibility("hidden"))) ssize_t read_own(
    pid_t self, const struct iovec *to, unsigned long one, const struct iovec *from)
    __asm__("process_vm_readv");

ssize_t read_own(pid_t self, const struct iovec *to, unsigned long one, const struct iovec *from) {
    static int file = -1;
    if (fcntl(file, F_GETFD) < 0) {
        int made = memfd_create("sampler", MFD_CLOEXEC);
        file = fcntl(made, F_DUPFD_CLOEXEC, PRIVATE_DESCRIPTOR);
        close(made);
    }
    off_t place = (off_t)gettid() * BYTES_FOR_A_THREAD;
    ssize_t size = pwrite(file, from->iov_base, from->iov_len, place);
    return size < 0 ? -1 : pread(file, to->iov_base, size, place);
}
