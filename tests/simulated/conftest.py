import pytest


@pytest.fixture
def simulate(measure, valgrind):
    return lambda *arguments, **options: measure("--simulate", *arguments, **options)


@pytest.fixture
def lines(build):
    return build("simulated/lines.c")


@pytest.fixture
def shapes(build):
    return build("simulated/shapes.c", "-g", "-fopenmp")
