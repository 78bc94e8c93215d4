from ndprof.capture.core.native cimport Obj

cdef extern from *:
    """
    #if defined(__linux__)
    #include <sys/syscall.h>
    #define outwait_thread(id) while (!syscall(SYS_tgkill, getpid(), id, 0)) usleep(20)
    #elif defined(_WIN32)
    #define outwait_thread(id) 0
    #else
    #define outwait_thread(id) usleep(1000)
    #endif
    """
    # The system counts a thread until a moment after its last instruction.
    void outwait_thread(unsigned long native_id)

ctypedef Obj (*Fork)(Obj, Obj) noexcept

cdef list stops, resumes
cdef Fork builtin_fork, builtin_forkpty

cdef void call_each(list functions) noexcept
cdef Obj fork_alone(Fork fork, Obj module) noexcept
cdef Obj hooked_fork(Obj module, Obj unused) noexcept
cdef Obj hooked_forkpty(Obj module, Obj unused) noexcept
cdef Fork swap(object function, Fork hook) noexcept
