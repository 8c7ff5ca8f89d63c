import random
import struct

import pytest

from hwmon.kernel.ring import records


@pytest.mark.parametrize("seed", range(20))
def test_records_come_back_as_written_up_to_any_cut(seed):
    generator = random.Random(seed)
    written = [
        (
            generator.randrange(20),
            generator.randrange(1 << 16),
            generator.randbytes(8 * generator.randrange(9)),
        )
        for _ in range(30)
    ]
    packed = [struct.pack("IHH", kind, flags, 8 + len(body)) + body for kind, flags, body in written]
    whole = generator.randrange(len(written))
    assert list(records(b"".join(packed))) == written
    assert list(records(b"".join(packed[: whole + 1])[:-1])) == written[:whole]
    assert list(records(b"".join(packed[:whole]) + bytes(64))) == written[:whole]
