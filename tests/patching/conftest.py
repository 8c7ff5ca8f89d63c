import pytest


@pytest.fixture
def many(build, scratch):
    def many(count):
        functions = scratch / f"{count}.h"
        functions.write_text("".join(f"EACH({number})\n" for number in range(1, count + 1)))
        return build("patching/many.c", "-O2", "-g", "-falign-functions=32", f'-DFUNCTIONS="{functions}"')

    return many
