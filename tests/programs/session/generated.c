/* Faults in 100 pages from a copy of a function in anonymous memory, and writes a map as argv[1] says. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "pages.h"

__attribute__((noipa, section("model"))) void original(volatile char *memory, long step) {
    for (long page = 0; page < 100; page++) memory[page * step] = 1;
}
extern char __start_model[], __stop_model[];

int main(int argc, char **argv) {
    long size = __stop_model - __start_model;
    char *code = fresh(1), path[64];
    memcpy(code, __start_model, size);
    if (argc < 2 || mprotect(code, size, PROT_READ | PROT_EXEC)) return 1;
    __builtin___clear_cache(code, code + size);
    ((void (*)(char *, long))code)(fresh(100), getpagesize());
    sprintf(path, "/tmp/perf-%d.map", getpid());
    unlink(path);
    if (!strcmp(argv[1], "fifo")) return mkfifo(path, 0600);
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %lx made up; \033[2J\n", (long)code, size);
    fclose(map);
    if (!strcmp(argv[1], "old")) return utimensat(AT_FDCWD, path, (struct timespec[2]){{1}, {1}}, 0);
    return 0;
}
