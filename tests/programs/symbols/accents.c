/* Names that are not ASCII. Each function faults in as many pages as main gives it. */
#include "pages.h"

KEEP void größe(long pages) { fault(pages); }
KEEP void 計算(long pages) { fault(pages + 1); }
KEEP void गिनती(long pages) { fault(pages + 2); }
INLINE void é(long pages) { fault(pages); }
INLINE void déjà_vu(long pages) { fault(pages); }

int main(void) {
    warm_up();
    größe(5);
    計算(6);
    गिनती(7);
    é(11);
    déjà_vu(13);
}
