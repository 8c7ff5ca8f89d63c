import pytest

pytest.register_assert_rewrite("tests.unnoticed.checks")


@pytest.fixture
def program(build):
    """program("name.c") builds a file of tests/programs/unnoticed.

    Its symbols are bound at the start, since the loader's lazy binding takes kilobytes of the stack.
    """

    def program(name, *flags, **options):
        return build(f"unnoticed/{name}", "-O2", "-g", "-Wl,-z,now", *flags, **options)

    return program
