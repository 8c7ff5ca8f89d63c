"""Every function that the installed OpenMP runtimes and MPI libraries export has a role, by some rule."""

import re
import subprocess

import pytest

from hwmon.symbols.process.image import ProcessImage
from hwmon.triggers.parallel.exports import Exports
from hwmon.triggers.parallel.roles import Role, mpi_role, openmp_role
from hwmon.triggers.patch import hooks
from hwmon.triggers.patch.coverage import Coverage
from hwmon.triggers.patch.patcher import cover
from tests.support import need_program

# libomp's insides, settings and allocators, and its hook for tools. No compiler emits a call of these.
NOT_OPENMP = re.compile(r"(_*kmpc?|ompc|ompt)_(?<!__kmpc_).*", re.IGNORECASE)
LIBRARIES = {
    "libgomp": ("gcc", "-fopenmp", "-Wl,--no-as-needed", "-lgomp"),
    "libomp": ("clang", "-fopenmp"),
    "libmpi": ("mpicc.openmpi", "-Wl,--no-as-needed"),
    "libmpich": ("mpicc.mpich", "-Wl,--no-as-needed"),
}


@pytest.fixture(
    params=[
        "libgomp",
        "libomp",
        *(pytest.param(name, marks=pytest.mark.integration) for name in ("libmpi", "libmpich")),
    ]
)
def library(request, build, start, files):
    """Its exported functions, and the image of a process that has loaded it and imports none of them."""
    compiler, *flags = LIBRARIES[request.param]
    image = ProcessImage(start(build("parallel/idle.c", *flags, compiler=compiler)).pid, files)
    (path,) = (path for path in image.objects if f"/{request.param}.so" in path)
    listing = subprocess.check_output([need_program("nm"), "-D", "--defined-only", path], text=True)
    names = set(re.findall(r" [TW] (\w+)", listing))
    if "mpi" in request.param:
        return {name: mpi_role(name) for name in names if re.match("P?MPIX?_", name)}, image
    return {name: openmp_role(name) for name in names if not NOT_OPENMP.fullmatch(name)}, image


def test_each_export_is_classified_and_can_be_patched(library):
    roles, image = library
    assert len(roles) > 400
    assert sorted(name for name, role in roles.items() if role is Role.UNKNOWN) == []
    functions = hooks.parallel_functions(Exports.of(image))
    wanted = [name for name, role in roles.items() if role not in (Role.NONE, Role.LOCK)]
    assert sorted(name for at, name in image.addresses_of(wanted).items() if at not in functions) == []
    missing = cover(Coverage(), image, (), hooks.probes(image, (), True, functions)).hooks
    # One of OpenACC's Fortran wrappers has no room at its return, and marks the regions that call it.
    assert {functions[at].name: why for at, why in missing.items() if "acc_" not in functions[at].name} == {}


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.WAIT, "PMPI_Allreduce_c MPI_Comm_split MPI_File_read_at_all_end MPI_Win_lock MPIX_Bcast_init"),
        (Role.POLL, "MPI_Testany MPI_Improbe MPI_Win_test MPI_Request_get_status"),
        (
            Role.NONE,
            "MPI_Comm_rank MPI_Iallreduce_c MPI_Isend MPI_Send_init MPI_File_iread MPI_Test_cancelled",
        ),
        (Role.UNKNOWN, "MPI_Comm_merge MPI_Win_notify MPI_File_lock MPI_Iwait"),
    ],
)
def test_mpi_roles(role, names):
    assert {name: mpi_role(name) for name in names.split()} == dict.fromkeys(names.split(), role)


@pytest.mark.parametrize("name", ["GOMP_parallel_2", "GOMP_loop_end_later", "__kmpc_fork_all", "omp_wait"])
def test_no_rule_takes_in_a_new_openmp_function(name):
    assert openmp_role(name) is Role.UNKNOWN
