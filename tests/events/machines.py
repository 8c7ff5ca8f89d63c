"""Descriptions of machines that are not at hand, and the /sys and /proc trees that they would show."""

from typing import NamedTuple

INTEL_FORMAT = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "edge": "config:18",
    "any": "config:21",
    "inv": "config:23",
    "cmask": "config:24-31",
    "offcore_rsp": "config1:0-63",
    "ldlat": "config1:0-15",
    "frontend": "config1:0-23",
}
AMD_FORMAT = {"event": "config:0-7,32-35", "umask": "config:8-15", "cmask": "config:24-31"}
ARM_FORMAT = {"event": "config:0-15"}
IIO_FORMAT = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "ch_mask": "config:36-47",
    "fc_mask": "config:48-50",
}
UMC_FORMAT = {"event": "config:0-7", "rdwrmask": "config:8-9"}
TOPDOWN = ("retiring", "bad-spec", "fe-bound", "be-bound")
BIG_CORE_EVENTS = {"slots": "event=0x00,umask=0x4"} | {
    f"topdown-{name}": f"event=0x00,umask={0x80 + number:#x}" for number, name in enumerate(TOPDOWN)
}
BIG_CORE_EVENTS["topdown-mem-bound"] = "event=0x00,umask=0x87"
SMALL_CORE_EVENTS = {
    f"topdown-{name}": f"event={code:#x}"
    for name, code in zip(TOPDOWN, (0xC2, 0x73, 0x71, 0x74), strict=True)
}
IMC_EVENTS = {
    f"cas_count_{name}{suffix}": text
    for name, mask in (("read", 0xCF), ("write", 0xF0))
    for suffix, text in (("", f"event=0x05,umask={mask:#x}"), (".scale", "6.103515625e-5"), (".unit", "MiB"))
}
ENERGY_EVENTS = {
    "energy-pkg": "event=0x02",
    "energy-pkg.scale": "2.3283064365386962890625e-10",
    "energy-pkg.unit": "Joules",
}


def arm_events(**codes):
    return {name: f"event={code:#06x}" for name, code in codes.items()}


ARM_EVENTS = arm_events(
    l1d_cache_refill=0x03,
    l1d_cache=0x04,
    l1d_tlb_refill=0x05,
    inst_retired=0x08,
    br_mis_pred=0x10,
    cpu_cycles=0x11,
    br_pred=0x12,
    l2d_cache=0x16,
    l2d_cache_refill=0x17,
    stall_frontend=0x23,
    stall_backend=0x24,
    l2d_tlb_refill=0x2D,
)
NEOVERSE_V_EVENTS = ARM_EVENTS | arm_events(
    op_retired=0x3A, op_spec=0x3B, stall_slot_backend=0x3D, stall_slot_frontend=0x3E, stall_slot=0x3F
)
APPLE_EVENTS = arm_events(cycles=0x02, instructions=0x8C)


class Pmu(NamedTuple):
    """`fixed` says that cycles and instructions have counters of their own. `time` is a core type's share."""

    type: int
    counters: int
    format: dict = INTEL_FORMAT
    events: dict | None = None
    fixed: bool = False
    cpus: str = ""
    cpumask: str = ""
    time: float = 1.0


class Machine(NamedTuple):
    """An Arm CPU has the vendor "arm", its implementer as the family, and its part as the model.

    `dead` holds the configs that a hypervisor accepts and never counts. `timed` holds those that count
    nanoseconds instead of page faults.
    """

    vendor: str
    family: int
    model: int
    name: str
    libpfm: str
    pmus: dict
    cpus: int = 8
    sockets: int = 2
    watchdog: bool = False
    virtual: bool = False
    dead: tuple = ()
    timed: tuple = ()
    files: dict | None = None


def intel(model, name, pmus, **more):
    return Machine("GenuineIntel", 6, model, name, "no_such_pmu", pmus, **more)


def amd(family, model, name):
    return Machine("AuthenticAMD", family, model, name, "no_such_pmu", {"cpu": Pmu(4, 6, AMD_FORMAT)})


def arm(implementer, part, name, events, **more):
    pmus = {"armv8_pmuv3_0": Pmu(8, 6, ARM_FORMAT, events, fixed=True, cpus="0-7")}
    return Machine("arm", implementer, part, name, "no_such_pmu", pmus, **more)


def two_arm_types(implementer, part, name, pmu_names, events):
    big, little = pmu_names
    pmus = {
        big: Pmu(8, 6, ARM_FORMAT, events, cpus="0-3", time=0.75),
        little: Pmu(9, 6, ARM_FORMAT, events, cpus="4-7", time=0.25),
    }
    return Machine("arm", implementer, part, name, "no_such_pmu", pmus, sockets=1)


BARCELONA = Machine(
    "AuthenticAMD",
    16,
    2,
    "Quad-Core AMD Opteron 2356",
    "amd64_fam10h_barcelona",
    {"cpu": Pmu(4, 4, AMD_FORMAT)},
)
MACHINES = {
    "barcelona": BARCELONA,
    "barcelona-watchdog": BARCELONA._replace(watchdog=True),
    "shanghai": BARCELONA._replace(
        model=4, name="Quad-Core AMD Opteron 2380", libpfm="amd64_fam10h_shanghai"
    ),
    "core2": Machine(
        "GenuineIntel", 6, 0xF, "Intel Core 2 6600", "core", {"cpu": Pmu(4, 2, fixed=True)}, 2, 1
    ),
    "server": Machine(
        "GenuineIntel",
        6,
        0x8F,
        "Intel Xeon Gold 6430",
        "spr",
        {
            "cpu": Pmu(4, 8, events=BIG_CORE_EVENTS, fixed=True),
            "uncore_imc_0": Pmu(20, 4, events=IMC_EVENTS, cpumask="0,4"),
            "uncore_imc_1": Pmu(21, 4, events=IMC_EVENTS, cpumask="0,4"),
            "uncore_iio_0": Pmu(23, 4, IIO_FORMAT, cpumask="0,4"),
            "power": Pmu(22, 4, events=ENERGY_EVENTS, cpumask="0,4"),
        },
    ),
    "epyc": Machine(
        "AuthenticAMD",
        25,
        0x11,
        "AMD EPYC 9124",
        "amd64_fam19h_zen4",
        {
            "cpu": Pmu(4, 6, AMD_FORMAT),
            "amd_l3": Pmu(20, 6, AMD_FORMAT, cpumask="0,2,4,6"),
            "amd_umc_0": Pmu(21, 4, UMC_FORMAT, cpumask="0"),
            "amd_umc_1": Pmu(22, 4, UMC_FORMAT, cpumask="4"),
        },
    ),
    "laptop": Machine(
        "GenuineIntel",
        6,
        0x9A,
        "Intel Core i7-1260P",
        "no_such_pmu",
        {
            "cpu_core": Pmu(4, 8, events=BIG_CORE_EVENTS, fixed=True, cpus="0-3", time=0.75),
            "cpu_atom": Pmu(10, 6, events=SMALL_CORE_EVENTS, fixed=True, cpus="4-7", time=0.25),
        },
        sockets=1,
    ),
}
SERVER, LAPTOP = MACHINES["server"], MACHINES["laptop"]
BIG_CORE, SMALL_CORE = LAPTOP.pmus["cpu_core"], LAPTOP.pmus["cpu_atom"]
CACHE_MISSES, BRANCHES, INSTRUCTIONS = 3, 4, 1
MACHINES |= {
    "skylake": intel(0x5E, "Intel Core i7-6700", {"cpu": Pmu(4, 4, fixed=True)}),
    "ice-lake": intel(0x6A, "Intel Xeon Gold 6338", {"cpu": SERVER.pmus["cpu"]}),
    # An older kernel, whose cas_count_read is that of one scheduler, and a newer one, which lacks the name.
    "granite-rapids": intel(0xAD, "Intel Xeon 6972P", SERVER.pmus),
    "sierra-forest": intel(
        0xAF,
        "Intel Xeon 6780E",
        {"cpu": Pmu(4, 8, events=SMALL_CORE_EVENTS, fixed=True), "uncore_imc_0": Pmu(20, 4, cpumask="0,4")},
    ),
    "arrow-lake": intel(
        0xC5,
        "Intel Core Ultra 7 255H",
        {
            "cpu_core": BIG_CORE,
            "cpu_atom": SMALL_CORE._replace(cpus="4-5", time=0.125),
            "cpu_lowpower": SMALL_CORE._replace(type=11, cpus="6-7", time=0.125),
        },
    ),
    "laptop-without-e-cores": LAPTOP._replace(
        pmus={"cpu_core": BIG_CORE._replace(cpus="0-7", time=1), "cpu_atom": SMALL_CORE._replace(cpus="")},
        files={"sys/bus/event_source/devices/cpu_atom/cpus": ""},
    ),
    "cloud": SERVER._replace(virtual=True, dead=(CACHE_MISSES,)),
    "faulty": SERVER._replace(dead=(BRANCHES,), timed=(INSTRUCTIONS,)),
    "zen1": amd(23, 0x01, "AMD EPYC 7551"),
    "zen2": amd(23, 0x31, "AMD EPYC 7742"),
    "trento": amd(25, 0x30, "AMD EPYC 7A53"),
    "graviton2": arm(0x41, 0xD0C, "Neoverse N1", ARM_EVENTS),
    "graviton3": arm(0x41, 0xD40, "Neoverse V1", NEOVERSE_V_EVENTS),
    "graviton3-short-vectors": arm(
        0x41, 0xD40, "Neoverse V1", NEOVERSE_V_EVENTS, files={"proc/sys/abi/sve_default_vector_length": 16}
    ),
    "graviton-cloud": arm(
        0x41,
        0xD40,
        "Neoverse V1",
        ARM_EVENTS,
        dead=(CACHE_MISSES,),
        files={"sys/class/dmi/id/sys_vendor": "Amazon EC2"},
    ),
    "grace": arm(0x41, 0xD4F, "Neoverse V2", NEOVERSE_V_EVENTS),
    "a64fx": arm(0x46, 0x001, "A64FX", ARM_EVENTS),
    "big-little": two_arm_types(0x41, 0xD0B, "RK3588", ("armv8_cortex_a76", "armv8_cortex_a55"), ARM_EVENTS),
    "apple": two_arm_types(0x61, 0x023, "M1", ("apple_firestorm_pmu", "apple_icestorm_pmu"), APPLE_EVENTS),
}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def cpuinfo(machine):
    if machine.vendor == "arm":
        return f"CPU implementer\t: {machine.family:#x}\nCPU part\t: {machine.model:#05x}\n"
    return (
        f"vendor_id\t: {machine.vendor}\ncpu family\t: {machine.family}\n"
        f"model\t\t: {machine.model}\nmodel name\t: {machine.name}\nstepping\t: 3\n"
        f"flags\t\t: fpu{' hypervisor' if machine.virtual else ''}\n"
    )


def write_tree(machine, root):
    files = {
        **(machine.files or {}),
        "proc/cpuinfo": cpuinfo(machine),
        "proc/sys/kernel/nmi_watchdog": int(machine.watchdog),
        "sys/devices/system/cpu/online": f"0-{machine.cpus - 1}",
    }
    for cpu in range(machine.cpus):
        socket = cpu * machine.sockets // machine.cpus
        files[f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = socket
    for name, pmu in machine.pmus.items():
        own = {"type": pmu.type, "cpus": pmu.cpus, "cpumask": pmu.cpumask, "perf_event_mux_interval_ms": 4}
        own |= {f"format/{term}": bits for term, bits in pmu.format.items()}
        own |= {f"events/{event}": terms for event, terms in (pmu.events or {}).items()}
        files |= {f"sys/bus/event_source/devices/{name}/{path}": text for path, text in own.items() if text}
    write_files(root, files)
    for path in ("proc/self", "proc/sys/kernel/perf_event_paranoid", "proc/sys/kernel/perf_event_mlock_kb"):
        (root / path).symlink_to(f"/{path}")
