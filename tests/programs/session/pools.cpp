// Threads that work for `compute`, or beside it. Work is measured in CPU time, so load does not shorten it.
#include <atomic>
#include <cstring>
#include <ctime>
#include <future>
#include <semaphore.h>
#include <thread>

static void spin(int ms) {
    auto now = [] {
        timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
    };
    for (double end = now() + ms; now() < end;)
        for (volatile int i = 0; i < 10000; i = i + 1) {}
}

static sem_t wanted, done;
static std::atomic<bool> over;
static const char *mode;
static bool is(const char *name) { return !strcmp(mode, name); }

extern "C" __attribute__((noipa)) void compute() {
    if (is("async")) {
        std::async(std::launch::async, spin, 100).get();
    } else if (is("pool")) {
        sem_post(&wanted);
        sem_wait(&done);
    } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

int main(int, char **argv) {
    mode = argv[1];
    std::thread other([] {
        while (!over) {
            if (is("busy")) {
                spin(1);
            } else if (!sem_wait(&wanted) && !over) {
                spin(100);
                sem_post(&done);
            }
        }
    });
    for (int call = 0; call < 4; call++) {
        compute();
        spin(60);
    }
    over = true;
    sem_post(&wanted);
    other.join();
}
