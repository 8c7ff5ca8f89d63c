/* forces() has two parallel loops, and is inlined through two callers into a loop of main(). 20 calls. */
#include <omp.h>

#include <cstdlib>
#include <vector>

struct Mesh {
    std::vector<double> x, force;
    double coefficient = 1;
    int size() const { return x.size(); }
};

template <typename T> static inline T *allocate(size_t count) { return static_cast<T *>(malloc(sizeof(T) * count)); }

template <typename T> static inline void release(T **memory) {
    if (*memory) free(*memory), *memory = nullptr;
}

static inline void forces(Mesh &mesh, double *a, double *b, double *c, double weight, int count, int nodes) {
    int threads = omp_get_max_threads();
    double *first, *second, *third, signs[4][8];
    if (threads > 1) first = allocate<double>(count), second = allocate<double>(count), third = allocate<double>(count);
#define ROW(r) signs[r][0] = 1, signs[r][1] = -r, signs[r][2] = -1, signs[r][3] = r, signs[r][4] = -1, signs[r][5] = 1, signs[r][6] = r, signs[r][7] = -1;
    ROW(0) ROW(1) ROW(2) ROW(3)
#pragma omp parallel for firstprivate(count, weight)
    for (int i = 0; i < count; i++) {
        double value = weight * signs[i & 3][i & 7] * (a[i] + b[i] + c[i]);
        if (threads > 1) first[i] = second[i] = third[i] = value;
        else mesh.force[i] += value;
    }
    if (threads > 1) {
#pragma omp parallel for firstprivate(nodes)
        for (int i = 0; i < nodes; i++) mesh.force[i] += first[i] + second[i] + third[i];
        release(&third), release(&second), release(&first);
    }
}

static inline void control(Mesh &mesh, double coefficient) {
    int count = mesh.size();
    double *a = allocate<double>(count), *b = allocate<double>(count), *c = allocate<double>(count);
#pragma omp parallel for firstprivate(count)
    for (int i = 0; i < count; i++) a[i] = b[i] = c[i] = mesh.x[i];
    if (coefficient > 0) forces(mesh, a, b, c, coefficient, count, mesh.size());
    release(&c), release(&b), release(&a);
}

static inline void volume(Mesh &mesh) {
    if (mesh.size()) control(mesh, mesh.coefficient);
}

int main(int argc, char **) {
    Mesh *mesh = new Mesh;
    mesh->x.resize(1000 * argc), mesh->force.resize(1000 * argc);
    omp_set_num_threads(2);
    for (int call = 0; call < 20; call++) volume(*mesh);
}
