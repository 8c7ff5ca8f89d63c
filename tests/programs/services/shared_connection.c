// Four threads query SQLite through one connection, whose mutex each holds for a whole query.
// It prints the wall time of all the queries, and how much of that the threads slept, in ns.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Declared here, so that the library alone is needed.
typedef struct sqlite3 sqlite3;
int sqlite3_open(const char *path, sqlite3 **connection);
int sqlite3_exec(sqlite3 *connection, const char *sql, void *callback, void *argument, char **error);

enum { THREADS = 4, QUERIES = 100 };
static const char QUERY[] =
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000) select sum(i) from n";
static sqlite3 *connection;
static pthread_barrier_t start;
static _Atomic long long wall_ns, slept_ns;

static long long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// On a CPU, or in the queue for one.
static long long awake_ns(void) {
    long long queued;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || fscanf(file, "%*d %lld", &queued) != 1) exit(1);
    fclose(file);
    return now(CLOCK_THREAD_CPUTIME_ID) + queued;
}

static void *ask(void *unused) {
    pthread_barrier_wait(&start);
    long long awake_before = awake_ns(), began = now(CLOCK_MONOTONIC);
    for (int i = 0; i < QUERIES; i++)
        if (sqlite3_exec(connection, QUERY, NULL, NULL, NULL)) exit(1);
    long long took = now(CLOCK_MONOTONIC) - began;
    wall_ns += took;
    slept_ns += took - (awake_ns() - awake_before);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    if (sqlite3_open(":memory:", &connection)) return 1;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, ask, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("%lld %lld\n", wall_ns, slept_ns);
}
