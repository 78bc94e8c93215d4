/* Wine stops a process to read its memory, even its own, which starves the line sampler and the
   program. This stands in for that call, with a copy that ends early where it faults. */
#include <windows.h>

extern char copying[], copied[];

static LONG WINAPI end_copy(EXCEPTION_POINTERS *fault) {
    if (fault->ContextRecord->Rip != (DWORD64)copying) return EXCEPTION_CONTINUE_SEARCH;
    fault->ContextRecord->Rip = (DWORD64)copied;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static BOOL WINAPI read_own(HANDLE self, LPCVOID from, LPVOID to, SIZE_T size, SIZE_T *count) {
    void *handler = AddVectoredExceptionHandler(TRUE, end_copy); /* ahead of Python's */
    __asm__ volatile("copying: rep movsb; copied:" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    RemoveVectoredExceptionHandler(handler);
    return size == 0;
}
void *__imp_ReadProcessMemory = read_own;
