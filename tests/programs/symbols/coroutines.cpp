// Each coroutine is resumed three times, and faults in the pages that main gives it twice.
#include <coroutine>

#include "pages.h"

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
};

#define BODY(mark)                            \
    {                                         \
        for (int turn = 0; turn < 2; turn++) { \
            fault(pages);                     \
            last = mark;                      \
            co_await std::suspend_always{};   \
        }                                     \
    }

volatile int last;

KEEP Task plain(long pages) BODY(1)
KEEP Task plain(int pages) BODY(2)
static Task small(long pages) BODY(3)

namespace geo {
struct Grid {
    KEEP Task member(long pages) const BODY(4)
};
template <class T> KEEP Task generic(T pages) BODY(5)
}

KEEP void run(Task task) {
    while (!task.handle.done()) {
        task.handle.resume();
        fault(1);
    }
    task.handle.destroy();
}

KEEP void with_lambda() {
    auto lambda = [](long pages) KEEP -> Task BODY(6);
    run(lambda(60));
}

int main() {
    warm_up();
    free(calloc(1, 1000));
    operator delete(operator new(64));
    geo::Grid grid;
    run(plain(10L));
    run(plain(20));
    run(grid.member(30));
    run(geo::generic(40));
    run(geo::generic(50L));
    with_lambda();
    run(small(70));
}
