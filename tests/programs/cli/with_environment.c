/* Run a command with the NUL-terminated entries on stdin as its environment, however odd they are. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char *entries[4096];
    size_t room = 0;
    int count = 0;
    while (getdelim(&entries[count], &room, '\0', stdin) > 0) count++, room = 0;
    entries[count] = NULL;
    execve(argv[1], argv + 1, entries);
    return 127;
}
