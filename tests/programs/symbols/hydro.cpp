// A mesh code in the usual style: small accessors, static inline helpers, and OpenMP loops over elements.
// Arguments: elements along an edge, and time steps. It prints the main loop's CPU time to stderr.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "call_graph.h"

class Mesh {
  public:
    explicit Mesh(int edge);
    double &x(int i) { CALLED return x_[i]; }
    double &y(int i) { CALLED return y_[i]; }
    double &z(int i) { CALLED return z_[i]; }
    double &speed(int i) { CALLED return speed_[i]; }
    double &force(int i) { CALLED return force_[i]; }
    double &energy(int i) { CALLED return energy_[i]; }
    double &pressure(int i) { CALLED return pressure_[i]; }
    double &volume(int i) { CALLED return volume_[i]; }
    double &sound(int i) { CALLED return sound_[i]; }
    int *corners(int i) { CALLED return &corners_[8 * i]; }
    int &elements() { CALLED return elements_; }
    int &nodes() { CALLED return nodes_; }
    int &materials() { CALLED return materials_; }
    int material_size(int m) { CALLED return members_[m].size(); }
    int *members(int m) { CALLED return members_[m].data(); }
    double dt = 1e-4, limit = 1, time = 0;
    int cycle = 0;

  private:
    std::vector<double> x_, y_, z_, speed_, force_, energy_, pressure_, volume_, sound_;
    std::vector<int> corners_;
    std::vector<std::vector<int>> members_;
    int elements_, nodes_, materials_ = 4;
};

Mesh::Mesh(int edge) : members_(4), elements_(edge * edge * edge), nodes_((edge + 1) * (edge + 1) * (edge + 1)) {
    CALLED
    int row = edge + 1;
    for (auto *field : {&x_, &y_, &z_, &speed_, &force_}) field->resize(nodes_);
    for (auto *field : {&energy_, &pressure_, &volume_, &sound_}) field->resize(elements_, 1);
    for (int n = 0; n < nodes_; n++) x_[n] = n % row, y_[n] = n / row % row, z_[n] = n / row / row;
    for (int e = 0; e < elements_; e++) {
        int first = e % edge + e / edge % edge * row + e / edge / edge * row * row;
        for (int c = 0; c < 8; c++) corners_.push_back(first + c % 2 + c / 2 % 2 * row + c / 4 * row * row);
        members_[e % 3].push_back(e); // The last material has no elements.
    }
}

static inline double root(double value) { CALLED return std::sqrt(value); }
static inline double magnitude(double value) { CALLED return std::fabs(value); }
static inline double *allocate(int size) { CALLED return static_cast<double *>(malloc(size * sizeof(double))); }
static inline void release(double **memory) {
    CALLED
    if (*memory) free(*memory);
    *memory = nullptr;
}

#define FOR_CORNERS(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
static inline void gather_corners(Mesh &mesh, const int *corners, double *x, double *y, double *z) {
    CALLED
#define GATHER(c) x[c] = mesh.x(corners[c]), y[c] = mesh.y(corners[c]), z[c] = mesh.z(corners[c]);
    FOR_CORNERS(GATHER)
}

static inline double triple_product(const double *x, const double *y, const double *z, int o, int a, int b, int c) {
    CALLED
    return (x[a] - x[o]) * ((y[b] - y[o]) * (z[c] - z[o]) - (z[b] - z[o]) * (y[c] - y[o])) +
           (y[a] - y[o]) * ((z[b] - z[o]) * (x[c] - x[o]) - (x[b] - x[o]) * (z[c] - z[o])) +
           (z[a] - z[o]) * ((x[b] - x[o]) * (y[c] - y[o]) - (y[b] - y[o]) * (x[c] - x[o]));
}

static inline double element_volume(const double *x, const double *y, const double *z) {
    CALLED
    return (triple_product(x, y, z, 0, 1, 2, 4) + triple_product(x, y, z, 3, 2, 1, 7) +
            triple_product(x, y, z, 5, 4, 7, 1) + triple_product(x, y, z, 6, 7, 4, 2)) / 4;
}

static inline double longest_edge(const double *x, const double *y, const double *z) {
    CALLED
    double longest = 0;
    for (int c = 1; c < 8; c++) {
        double dx = x[c] - x[0], dy = y[c] - y[0], dz = z[c] - z[0];
        longest = std::max(longest, dx * dx + dy * dy + dz * dz);
    }
    return root(longest);
}

static inline void spread_stress(double stress, const double *x, const double *y, double *forces) {
    CALLED
    for (int c = 0; c < 8; c++) forces[c] = stress * (x[c] - x[7 - c] + y[c] - y[7 - c]);
}

static inline void init_stress(Mesh &mesh, double *stress, int elements) {
    CALLED
#pragma omp parallel for firstprivate(elements)
    for (int e = 0; e < elements; e++) stress[e] = -mesh.pressure(e);
}

static inline void integrate_stress(Mesh &mesh, const double *stress, double *volumes, int elements) {
    CALLED
    double *forces = allocate(8 * elements);
#pragma omp parallel for firstprivate(elements)
    for (int e = 0; e < elements; e++) {
        double x[8], y[8], z[8];
        gather_corners(mesh, mesh.corners(e), x, y, z);
        volumes[e] = element_volume(x, y, z);
        spread_stress(stress[e], x, y, &forces[8 * e]);
    }
    for (int e = 0; e < elements; e++)
        for (int c = 0; c < 8; c++) mesh.force(mesh.corners(e)[c]) += forces[8 * e + c];
    release(&forces);
}

static inline void damp_modes(Mesh &mesh, const double *volumes, double strength) {
    CALLED
#pragma omp parallel for
    for (int e = 0; e < mesh.elements(); e++) {
        double x[8], y[8], z[8];
        gather_corners(mesh, mesh.corners(e), x, y, z);
        mesh.energy(e) += strength * std::cbrt(volumes[e]) * mesh.sound(e) * longest_edge(x, y, z) * 1e-9;
    }
}

static inline void volume_forces(Mesh &mesh) {
    CALLED
    int elements = mesh.elements();
    if (elements != 0) {
        double *stress = allocate(elements), *volumes = allocate(elements);
        init_stress(mesh, stress, elements);
        integrate_stress(mesh, stress, volumes, elements);
#pragma omp parallel for firstprivate(elements)
        for (int e = 0; e < elements; e++)
            if (magnitude(volumes[e]) <= 0) exit(3);
        damp_modes(mesh, volumes, 3);
        release(&volumes);
        release(&stress);
    }
}

static inline void node_forces(Mesh &mesh) {
    CALLED
    int nodes = mesh.nodes();
#pragma omp parallel for firstprivate(nodes)
    for (int n = 0; n < nodes; n++) mesh.force(n) = 0;
    volume_forces(mesh);
}

static inline void accelerate(Mesh &mesh, double dt, int nodes) {
    CALLED
#pragma omp parallel for firstprivate(nodes)
    for (int n = 0; n < nodes; n++) mesh.speed(n) += mesh.force(n) * dt;
}

static inline void move_nodes(Mesh &mesh, double dt, int nodes) {
    CALLED
#pragma omp parallel for firstprivate(nodes)
    for (int n = 0; n < nodes; n++) mesh.x(n) += mesh.speed(n) * dt;
}

static inline void advance_nodes(Mesh &mesh) {
    CALLED
    node_forces(mesh);
    accelerate(mesh, mesh.dt, mesh.nodes());
    move_nodes(mesh, mesh.dt, mesh.nodes());
}

void kinematics(Mesh &mesh, int elements) {
    CALLED
#pragma omp parallel for firstprivate(elements)
    for (int e = 0; e < elements; e++) {
        double x[8], y[8], z[8];
        gather_corners(mesh, mesh.corners(e), x, y, z);
        mesh.volume(e) = magnitude(element_volume(x, y, z)) / longest_edge(x, y, z);
    }
}

static inline void update_pressure(Mesh &mesh, double *pressures, const int *members, int size) {
    CALLED
#pragma omp parallel for firstprivate(size)
    for (int i = 0; i < size; i++) pressures[i] = mesh.energy(members[i]) / (1 + mesh.volume(members[i]));
}

static inline void update_energy(Mesh &mesh, double *pressures, const int *members, int size) {
    CALLED
    update_pressure(mesh, pressures, members, size);
#pragma omp parallel for firstprivate(size)
    for (int i = 0; i < size; i++) mesh.energy(members[i]) -= 1e-6 * root(magnitude(pressures[i]));
    update_pressure(mesh, pressures, members, size);
}

static inline void equation_of_state(Mesh &mesh, const int *members, int size, int rounds) {
    CALLED
    double *pressures = allocate(size + 1);
    for (int round = 0; round < rounds; round++) update_energy(mesh, pressures, members, size);
#pragma omp parallel for firstprivate(size)
    for (int i = 0; i < size; i++) {
        mesh.pressure(members[i]) = pressures[i];
        mesh.sound(members[i]) = root(magnitude(pressures[i]));
    }
    release(&pressures);
}

static inline void apply_materials(Mesh &mesh) {
    CALLED
    for (int m = 0; m < mesh.materials(); m++)
        equation_of_state(mesh, mesh.members(m), mesh.material_size(m), m < 2 ? 1 : 2);
}

static inline void advance_elements(Mesh &mesh) {
    CALLED
    kinematics(mesh, mesh.elements());
    apply_materials(mesh);
}

static inline void sound_limit(Mesh &mesh, const int *members, int size) {
    CALLED
    for (int i = 0; i < size; i++) mesh.limit = std::min(mesh.limit, 1 / mesh.sound(members[i]));
}

static inline void volume_limit(Mesh &mesh, const int *members, int size) {
    CALLED
    for (int i = 0; i < size; i++) mesh.limit = std::min(mesh.limit, mesh.volume(members[i]));
}

static inline void time_limits(Mesh &mesh) {
    CALLED
    for (int m = 0; m < mesh.materials(); m++) {
        sound_limit(mesh, mesh.members(m), mesh.material_size(m));
        volume_limit(mesh, mesh.members(m), mesh.material_size(m));
    }
}

static inline void next_time(Mesh &mesh) {
    CALLED
    if (mesh.cycle != 0) mesh.dt = std::min(mesh.dt, mesh.limit);
    mesh.time += mesh.dt;
    mesh.cycle++;
}

static inline void leapfrog(Mesh &mesh) {
    CALLED
    advance_nodes(mesh);
    advance_elements(mesh);
    time_limits(mesh);
}

int main(int argc, char **argv) {
    CALLED
    int steps = argc > 2 ? atoi(argv[2]) : 7;
    Mesh *mesh = new Mesh(argc > 1 ? atoi(argv[1]) : 3);
    clock_t began = clock();
    while (mesh->cycle < steps) {
        next_time(*mesh);
        leapfrog(*mesh);
    }
    fprintf(stderr, "main loop: %.3f s\n", double(clock() - began) / CLOCKS_PER_SEC);
    return 0;
}
