// Two lambdas run through one template, and two overloads of which one calls the other.
#include "pages.h"

static volatile int sink;

template <class Body> KEEP void for_each(long times, Body body) {
    for (long n = 0; n < times; n++) body();
}

KEEP void heavy() { for_each(900000, [] { sink = 1; }); }
KEEP void light() { for_each(300000, [] { sink = 2; }); }

KEEP void fill(long times) {
    for (long n = 0; n < times; n++) sink = 3;
}

KEEP void fill(double times) { fill(long(times)), sink = 0; }

int main() { heavy(), light(), fill(4000.0), fill(5000L); }
