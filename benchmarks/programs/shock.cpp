// Explicit hydrodynamics on hexahedra: inlined accessors, and several small functions for each element.
// Prints its own timers, in seconds.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>

#define OWN_CODE __attribute__((noinline))
constexpr int EDGE = 24, STEPS = 500, CORNERS = 8;

struct Mesh {
    std::vector<double> places[3], speeds[3], forces[3], pressures, volumes, energies;
    std::vector<int> corners;
    double &place(int axis, int node) { return places[axis][node]; }
    double &speed(int axis, int node) { return speeds[axis][node]; }
    double &force(int axis, int node) { return forces[axis][node]; }
    int corner(int element, int n) { return corners[element * CORNERS + n]; }
    int elements() { return volumes.size(); }
    int nodes() { return places[0].size(); }
};
using Cell = double[3][CORNERS];

static inline void gather(Mesh &mesh, int element, Cell cell) {
    for (int axis = 0; axis < 3; axis++)
        for (int n = 0; n < CORNERS; n++) cell[axis][n] = mesh.place(axis, mesh.corner(element, n));
}

static inline double side(int axis, int n) { return n >> axis & 1 ? 0.25 : -0.25; }

OWN_CODE double gradients(const Cell cell, Cell out) {
    double j[3][3] = {}, cofactors[3][3];
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            for (int n = 0; n < CORNERS; n++) j[a][b] += side(b, n) * cell[a][n];
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++)
            cofactors[a][b] = j[(a + 1) % 3][(b + 1) % 3] * j[(a + 2) % 3][(b + 2) % 3] -
                              j[(a + 1) % 3][(b + 2) % 3] * j[(a + 2) % 3][(b + 1) % 3];
    for (int a = 0; a < 3; a++)
        for (int n = 0; n < CORNERS; n++)
            out[a][n] = cofactors[a][0] * side(0, n) + cofactors[a][1] * side(1, n) + cofactors[a][2] * side(2, n);
    return j[0][0] * cofactors[0][0] + j[0][1] * cofactors[0][1] + j[0][2] * cofactors[0][2];
}

OWN_CODE double face_area(const Cell cell, int across, int which) {
    double square = 0;
    for (int axis = 0; axis < 3; axis++) {
        double diagonal = cell[axis][which << across] - cell[axis][7 ^ (1 - which) << across];
        square += diagonal * diagonal;
    }
    return square / 2;
}

OWN_CODE double pressure_of(double energy, double volume) { return 0.4 * energy / std::sqrt(volume * volume + 1e-9); }

OWN_CODE void stress(Mesh &mesh) {
    for (int element = 0; element < mesh.elements(); element++) {
        Cell cell, out;
        gather(mesh, element, cell);
        gradients(cell, out);
        for (int axis = 0; axis < 3; axis++)
            for (int n = 0; n < CORNERS; n++)
                mesh.force(axis, mesh.corner(element, n)) += mesh.pressures[element] * out[axis][n];
    }
}

OWN_CODE void move(Mesh &mesh) {
    for (int axis = 0; axis < 3; axis++)
        for (int node = 0; node < mesh.nodes(); node++) {
            mesh.speed(axis, node) += 1e-4 * mesh.force(axis, node);
            mesh.place(axis, node) += 1e-4 * mesh.speed(axis, node);
            mesh.force(axis, node) = 0;
        }
}

OWN_CODE void update(Mesh &mesh) {
    for (int element = 0; element < mesh.elements(); element++) {
        Cell cell, out;
        gather(mesh, element, cell);
        double volume = gradients(cell, out), largest = 0;
        for (int face = 0; face < 6; face++) largest = std::max(largest, face_area(cell, face / 2, face % 2));
        mesh.energies[element] -= mesh.pressures[element] * (volume - mesh.volumes[element]) / largest;
        mesh.volumes[element] = volume;
        mesh.pressures[element] = pressure_of(mesh.energies[element], volume);
    }
}

int main() {
    Mesh mesh;
    constexpr int SIDE = EDGE + 1;
    for (int node = 0; node < SIDE * SIDE * SIDE; node++) {
        int at[] = {node % SIDE, node / SIDE % SIDE, node / SIDE / SIDE};
        for (int axis = 0; axis < 3; axis++) mesh.places[axis].push_back(at[axis]);
        if (at[0] == EDGE || at[1] == EDGE || at[2] == EDGE) continue;
        for (int n = 0; n < CORNERS; n++) mesh.corners.push_back(node + n % 2 + n / 2 % 2 * SIDE + n / 4 * SIDE * SIDE);
    }
    for (int axis = 0; axis < 3; axis++) mesh.speeds[axis] = mesh.forces[axis] = std::vector<double>(SIDE * SIDE * SIDE);
    mesh.pressures = mesh.volumes = mesh.energies = std::vector<double>(EDGE * EDGE * EDGE, 1);

    void (*phases[])(Mesh &) = {stress, move, update};
    double spent[3] = {};
    for (int step = 0; step < 3 * STEPS; step++) {
        auto began = std::chrono::steady_clock::now();
        phases[step % 3](mesh);
        spent[step % 3] += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    }
    printf("took: %f\n", spent[0] + spent[1] + spent[2]);
    printf("timer stress: %f\ntimer move: %f\ntimer update: %f\n", spent[0], spent[1], spent[2]);
}
