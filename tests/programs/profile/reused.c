/* Generated code touches 100 pages as "first", and then 300 as "second", from the same address. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noinline, section("movable"))) void touch(volatile char *memory, long pages, long page) {
    for (long i = 0; i < pages; i++) memory[i * page] = 1;
}
extern char __start_movable[], __stop_movable[];

static void run(char *code, const char *name, long pages) {
    char path[64];
    long page = sysconf(_SC_PAGESIZE), size = __stop_movable - __start_movable;
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %lx %s\n", (long)code, size, name);
    fclose(map);
    memcpy(code, __start_movable, size);
    __builtin___clear_cache(code, code + size);
    char *memory = mmap(0, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * page, MADV_NOHUGEPAGE);
    ((void (*)(char *, long, long))code)(memory, pages, page);
}

int main(int argc, char **argv) {
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(code, "first", 100);
    if (argc > 1) usleep(30000);
    run(code, "second", 300);
}
