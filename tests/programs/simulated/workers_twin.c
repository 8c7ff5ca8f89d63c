/* A second source file for workers.c. */
void work(long thousands);

void twin(void) {
#pragma omp parallel num_threads(2)
    work(70);
}
