/* What the sampler needs from the operating system, and from an interpreter that keeps running. */
#ifndef NDPROF_SYSTEM_H
#define NDPROF_SYSTEM_H

#include "native.h"

typedef struct { int64_t user_ns, system_ns, page_faults; } Counters;

/* `copy_memory` fails, and does not crash, where the memory has been unmapped.
   `thread_cpu_ns` takes a thread's native id, and returns -1 once the thread is gone. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>
#include <psapi.h>
#define FILETIME_NS(t) (100 * ((int64_t)(t).dwHighDateTime << 32 | (t).dwLowDateTime))
static inline int copy_memory(void *to, uintptr_t from, size_t size) {
    return ReadProcessMemory(GetCurrentProcess(), (void *)from, to, size, NULL);
}
static inline int64_t thread_cpu_ns(unsigned long id) {
    FILETIME created, ended, system, user;
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, id);
    int found = thread && GetThreadTimes(thread, &created, &ended, &system, &user);
    if (thread) CloseHandle(thread);
    return found ? FILETIME_NS(system) + FILETIME_NS(user) : -1;
}
static inline Counters process_counters(void) {
    FILETIME created, ended, system, user;
    PROCESS_MEMORY_COUNTERS memory;
    GetProcessTimes(GetCurrentProcess(), &created, &ended, &system, &user);
    K32GetProcessMemoryInfo(GetCurrentProcess(), &memory, sizeof memory);
    return (Counters){FILETIME_NS(user), FILETIME_NS(system), memory.PageFaultCount};
}
#define start_thread(run) (PyThread_start_new_thread(run, NULL) != PYTHREAD_INVALID_THREAD_ID)
#define page_bytes() 4096
#else
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#ifdef __APPLE__
#include <libproc.h>
#include <mach/mach.h>
static inline int copy_memory(void *to, uintptr_t from, size_t size) {
    vm_size_t copied;
    return !vm_read_overwrite(mach_task_self(), from, size, (vm_address_t)to, &copied);
}
static inline int64_t thread_cpu_ns(unsigned long id) {
    struct proc_threadinfo info;
    if (proc_pidinfo(getpid(), PROC_PIDTHREADID64INFO, id, &info, sizeof info) <= 0) return -1;
    return info.pth_user_time + info.pth_system_time;
}
#else
#include <sys/uio.h>
static inline int copy_memory(void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}
static inline int64_t thread_cpu_ns(unsigned long id) {
    /* The clock that pthread_getcpuclockid gives, which must not be asked about a dead thread. */
    struct timespec spent;
    if (clock_gettime((clockid_t)(~id << 3 | 6), &spent)) return -1;
    return spent.tv_sec * 1000000000LL + spent.tv_nsec;
}
#endif
#define TIMEVAL_NS(t) ((t).tv_sec * 1000000000LL + (t).tv_usec * 1000LL)
static inline Counters process_counters(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (Counters){TIMEVAL_NS(used.ru_utime), TIMEVAL_NS(used.ru_stime), used.ru_minflt};
}
/* The thread inherits a full mask, so that every signal still goes to the program. */
#define STACK_BYTES (512 * 1024) /* the default would count against a limit on address space */
static inline void *run_thread(void *run) { ((void (*)(void *))run)(NULL); return NULL; }
static inline int start_thread(void (*run)(void *)) {
    pthread_t thread;
    pthread_attr_t settings;
    sigset_t all, before;
    pthread_attr_init(&settings);
    pthread_attr_setstacksize(&settings, STACK_BYTES);
    pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&thread, &settings, run_thread, (void *)run);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&settings);
    return !failed;
}
#define page_bytes() sysconf(_SC_PAGESIZE)
#endif

/* These take the address of a thread's state, and a copy of it. */
#define copy_field(to, type, address, field) \
    copy_memory(to, (uintptr_t)(address) + offsetof(type, field), sizeof(void *))
#if PY_VERSION_HEX >= 0x030D0000
#define copy_top_frame(address, to) copy_field(to, PyThreadState, address, current_frame)
#else
#define copy_top_frame(address, to) \
    (copy_field(to, PyThreadState, address, cframe) && copy_field(to, _PyCFrame, *(to), current_frame))
#endif
#if PY_VERSION_HEX >= 0x030C0000
#define holds_the_gil(copy, address) ((copy)->_status.active)
#else
#define holds_the_gil(copy, address) ((uintptr_t)_PyThreadState_UncheckedGet() == (address))
#endif

/* Whether a frame only marks where C entered the interpreter. */
#if PY_VERSION_HEX >= 0x030E0000
#define frame_is_marker(frame) ((frame)->owner >= FRAME_OWNED_BY_INTERPRETER)
#define frame_executable(frame) ((PyObject *)((frame)->f_executable.bits & ~(uintptr_t)7))
#else
#define frame_is_marker(frame) ((frame)->owner > FRAME_OWNED_BY_FRAME_OBJECT)
#if PY_VERSION_HEX >= 0x030D0000
#define frame_executable(frame) ((frame)->f_executable)
#else
#define frame_executable(frame) ((PyObject *)(frame)->f_code)
#endif
#endif

/* Whether a frame can be the outermost of its thread. */
#if PY_VERSION_HEX >= 0x030C0000
#define frame_is_root(frame) frame_is_marker(frame)
#else
#define frame_is_root(frame) ((frame)->is_entry == 1 && !frame_is_generator(frame))
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define is_finalizing() Py_IsFinalizing()
#else
#define is_finalizing() _Py_IsFinalizing()
#endif

#define base_of(type) ((type)->tp_base)

/* Whether there is a live object of this type at an address that may hold anything. A freed block
   begins with NULL or with a pointer, whose bits 32 to 47 no reference count has. */
static inline int is_alive(PyObject *object, PyTypeObject *type) {
    struct { uint64_t count; PyTypeObject *type; } head;
    return copy_memory(&head, (uintptr_t)object, sizeof head) && head.type == type
        && (uint32_t)head.count && !(uint16_t)(head.count >> 32);
}

/* Have the main thread call `function` between two bytecodes. Before 3.13, CPython leaves the
   interpreter's flag unset when another thread asks, and the call would wait for the GIL to move. */
#if PY_VERSION_HEX >= 0x030D0000
#define call_in_main_thread(function) (Py_AddPendingCall(function, NULL) == 0)
#else
#define Py_BUILD_CORE 1
#undef _PyGC_FINALIZED
#include <internal/pycore_ceval.h>
#undef Py_BUILD_CORE
static inline int call_in_main_thread(int (*function)(void *)) {
    PyInterpreterState *interpreter = PyInterpreterState_Main();
#if PY_VERSION_HEX >= 0x030C0000
    int failed = Py_AddPendingCall(function, NULL);
#else
    int failed = _PyEval_AddPendingCall(interpreter, function, NULL);
#endif
    _Py_atomic_store_relaxed(&interpreter->ceval.eval_breaker, 1);
    return !failed;
}
#endif

#endif
