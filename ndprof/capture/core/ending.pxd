from ndprof.capture.core.native cimport Flag, Obj, Objs, Pointer, Size
from ndprof.capture.core.watchdog cimport Handler

cdef extern from *:
    """
    #include <errno.h>
    #include <signal.h>
    #ifdef _WIN32  /* where the reporter is the program's parent, and nothing waits for it */
    #include <io.h>
    #define SIGHUP 0
    #define SIGPIPE 0
    #define stop_sending(channel) 0
    #define pause() Sleep(INFINITE)
    #include <windows.h>
    #else
    #include <sys/socket.h>
    #define stop_sending(channel) shutdown(channel, SHUT_WR)
    #endif

    #if PY_VERSION_HEX >= 0x030C0000
    #define profile_all_threads(function) PyEval_SetProfileAllThreads((Py_tracefunc)(function), NULL)
    #define make_raised_instance() ((void)0)
    #else
    #define profile_all_threads(function) \
        for (PyThreadState *t = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); t; \
             t = PyThreadState_Next(t)) _PyEval_SetProfile(t, (Py_tracefunc)(function), NULL)
    static void make_raised_instance(void) {
        PyObject *kind, *error, *traceback;
        PyErr_Fetch(&kind, &error, &traceback);
        PyErr_NormalizeException(&kind, &error, &traceback);
        PyErr_Restore(kind, error, traceback);
    }
    #endif
    """
    const int EINTR, SIGHUP, SIGINT, SIGPIPE, SIGTERM
    const Handler SIG_IGN
    int errno
    Size read(int channel, char* buffer, Size size)
    Size write(int channel, const char* buffer, Size size)
    void stop_sending(int channel)
    void pause()
    int fflush(Pointer stream)
    void exit_with "exit"(int status)
    Obj PyEval_GetGlobals()
    int Py_AtExit(void (*function)() noexcept)
    void profile_all_threads(int (*function)(Obj, Pointer, int, Obj) noexcept)
    void make_raised_instance()

cdef enum:
    # Python's own status for output that could not be written.
    OUTPUT_FAILED = 120

ctypedef Obj (*Exit)(Obj, Objs, Size) noexcept

cdef Exit builtin_exit
cdef unsigned long last_thread
cdef int reporter, channel, fatal

cdef Obj hooked_exit(Obj module, Objs arguments, Size count) noexcept
cdef int park(Obj unused, Pointer frame, int event, Obj argument) noexcept
cdef int await_reply() noexcept
cdef void await_at_exit() noexcept
cdef void hurry(int number) noexcept
cdef Handler unless_ignored(int number, Handler handler) noexcept
