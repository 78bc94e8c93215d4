/* Wine stops a process to read its memory, even its own, which starves the line sampler and the
   program. This stands in for that call. */
#include <string.h>
#include <windows.h>

static BOOL WINAPI read_own(HANDLE self, LPCVOID from, LPVOID to, SIZE_T size, SIZE_T *copied) {
    return !IsBadReadPtr(from, size) && memcpy(to, from, size);
}
void *__imp_ReadProcessMemory = read_own;
