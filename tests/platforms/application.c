/* Holds a file open as SQLite does on Windows, until its input ends. */
#include <stdio.h>
#include <windows.h>

int main(int count, char **arguments) {
    DWORD access = GENERIC_READ | GENERIC_WRITE, sharing = FILE_SHARE_READ | FILE_SHARE_WRITE;
    if (count != 2 || CreateFileA(arguments[1], access, sharing, NULL, OPEN_EXISTING, 0, NULL) == INVALID_HANDLE_VALUE) {
        return 1;
    }
    puts("open");
    fflush(stdout);
    while (getchar() != EOF) {}
    return 0;
}
