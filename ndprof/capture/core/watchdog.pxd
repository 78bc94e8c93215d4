from ndprof.capture.core.native cimport Flag, Pointer, i64

cdef extern from *:
    """
    #include <signal.h>
    #ifdef _WIN32  /* where nothing forks, and no signal is caught */
    #include <process.h>
    typedef int sigset_t;
    #define SIGALRM 0
    #define block_signals(old) 0
    #define restore_signals(old) 0
    #define set_alarm(ns) 0
    #define kill(pid, number) 0
    #else
    #include <sys/resource.h>
    #include <sys/time.h>
    static inline void block_signals(sigset_t *old) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, old);
    }
    #define restore_signals(old) pthread_sigmask(SIG_SETMASK, old, NULL)
    #define set_alarm(ns) setitimer(ITIMER_REAL, \
        &(struct itimerval){{0, 0}, {(ns) / 1000000000, (ns) % 1000000000 / 1000}}, NULL)
    #endif

    /* glibc reserves 64 MB for each thread's heap, which would count against `ulimit -v`. */
    #ifdef __GLIBC__
    #include <malloc.h>
    static inline void spare_address_space(void) {
        struct rlimit limit;
        if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
    }
    #else
    #define spare_address_space() 0
    #endif
    """
    ctypedef void (*Handler "PyOS_sighandler_t")(int) noexcept
    ctypedef struct sigset_t:
        pass
    ctypedef int PyGILState_STATE
    const int SIGALRM
    const Handler SIG_DFL
    Handler PyOS_setsig(int number, Handler handler)
    int PyErr_SetInterruptEx(int number)
    int getpid()
    int kill(int pid, int number)
    void block_signals(sigset_t* old)
    void restore_signals(sigset_t* old)
    void set_alarm(i64 ns)
    void spare_address_space()

    Pointer PyThread_allocate_lock()
    int PyThread_acquire_lock_timed(Pointer lock, long long microseconds, int interruptible)
    void PyThread_release_lock(Pointer lock)
    unsigned long PyThread_start_new_thread(void (*function)(Pointer) noexcept, Pointer argument)
    unsigned long PyThread_get_thread_native_id()
    size_t PyThread_get_stacksize()
    int PyThread_set_stacksize(size_t size)
    PyGILState_STATE PyGILState_Ensure()
    void PyGILState_Release(PyGILState_STATE state)
    Pointer PyEval_SaveThread()
    void PyEval_RestoreThread(Pointer thread)

cdef enum:
    STACK_BYTES = 1 << 20
    # The main thread has this long to handle a signal itself, which stops it where it is.
    MAIN_THREAD_US = 20000
    # How long a signal waits for a child that has only just been forked to set itself up.
    NEWBORN_SECONDS = 5
    # Enough to hand over the largest tables on a busy machine.
    HANDLER_SECONDS = 60

cdef object on_time, on_signal
cdef Pointer wake, gone
cdef int owner, received
cdef unsigned long native_id
cdef Flag running, stopping, forking, paused
cdef i64 due_ns, grace_ns

cdef void launch() noexcept
cdef void halt() noexcept
cdef void watch(Pointer unused) noexcept
cdef void call_back() noexcept
cdef void knock(int number) noexcept
cpdef void die_of(int number) noexcept
