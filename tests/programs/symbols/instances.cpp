// Each instance of a template, and each lambda, touches its own number of fresh pages.
#include <sys/mman.h>

#include <utility>
#include <vector>

#define NOINLINE __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))

volatile int after;  // A store to it keeps a call from becoming a jump.

NOINLINE int touch(long pages) {
    void *start = mmap(nullptr, (pages + 1) << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(start, (pages + 1) << 16, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) static_cast<volatile char *>(start)[page << 16] = 1;
    return after;
}

template <class F> NOINLINE void for_each(F f) {
    f(1);
    after = 1;
}

template <class F> INLINE void within(F f) {
    touch(0);
    f(1);
    after = 1;
}

template <class A, class B> struct Grid {
    NOINLINE void operator[](long pages) {
        touch(pages + sizeof(A));
        after = sizeof(B);
    }
};

namespace a_library_with_a_long_name::and_its_implementation_details {
template <class T> struct an_expression_that_wraps_another {};
template <class T> using Twice = an_expression_that_wraps_another<an_expression_that_wraps_another<T>>;
template <class T> NOINLINE void evaluate(T, long pages) {
    touch(pages);
    after = pages;
}
}  // namespace a_library_with_a_long_name::and_its_implementation_details

NOINLINE void heavy() {
    for_each([](long n) NOINLINE { after = touch(n + 10); });
    for_each([](long n) NOINLINE { after = touch(n + 20); });
}

NOINLINE void light() {
    for_each([](long n) NOINLINE { after = touch(n + 30); });
}

NOINLINE void first() {
    within([](long n) { touch(n + 80); });
}

NOINLINE void second() {
    within([](long n) { touch(n + 90); });
}

// One lambda's instance is both called and inlined, and the other's is only inlined.
NOINLINE void mixed() {
    auto one = [](long n) { touch(n + 100); };
    auto other = [](long n) { touch(n + 200); };
    void (*volatile called)(decltype(other)) = within<decltype(other)>;
    within(one);
    within(other);
    called(other);
}

int main() {
    using namespace a_library_with_a_long_name::and_its_implementation_details;
    touch(0);
    heavy();
    light();
    Grid<std::pair<int, long>, char *>()[25];
    Grid<std::pair<long, int>, char *>()[35];
    evaluate(Twice<Twice<std::vector<float>>>(), 61);
    evaluate(Twice<Twice<std::vector<double>>>(), 71);
    first();
    second();
    mixed();
}
