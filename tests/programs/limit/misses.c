/* find() waits for dependent cache misses, and is all that search() does. */
#include <stdlib.h>

enum { CELLS = 1 << 21 };
struct cell {
    struct cell *next;
    char rest_of_line[56];
};

__attribute__((noipa)) struct cell *find(struct cell *cell) {
    return cell->next->next->next->next->next->next->next->next->next->next->next->next;
}

__attribute__((noipa)) struct cell *search(struct cell *cell) {
    for (int i = 0; i < 100000; i++) cell = find(cell);
    return cell;
}

int main(void) {
    struct cell *cells = malloc(CELLS * sizeof *cells);
    for (long i = 0; i < CELLS; i++) cells[i].next = &cells[(i * 69069 + 12345) % CELLS];
    return !search(cells);
}
