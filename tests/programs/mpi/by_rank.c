/* Calls even() or odd(), by the rank that the launcher gave it. */
#include "pages.h"

KEEP void even(void) { puts("even"); }

KEEP void odd(void) { puts("odd"); }

int main(void) { atoi(getenv("PMI_RANK")) % 2 ? odd() : even(); }
