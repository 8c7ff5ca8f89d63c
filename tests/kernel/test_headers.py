"""Every constant, size and offset that hwmon holds, against the system's own headers."""

import re
import subprocess

from hwmon.kernel import editor, perf, process, procfs, ptrace, ring
from hwmon.kernel.arch import arch, continuation, recovery
from hwmon.kernel.libc import MACHINE
from hwmon.kernel.sandbox import bpf, filters, own_filters
from hwmon.kernel.transfers import descriptors, rest
from hwmon.session.sampling.taking import reasons
from hwmon.session.traced import signal_routing, trigger_setup
from hwmon.triggers.breakpoints import hooks, trap_signal
from hwmon.triggers.patch.runtime import system_calls

HEADERS = """
#define _GNU_SOURCE
#include <elf.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <asm/perf_regs.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#define WORD(field) (offsetof(struct user_regs_struct, field) / 8)
#define FLAG(field) (((union { struct perf_event_attr attr; __u64 words[6]; }){.attr.field = 1}).words[5])
"""
SAME_NAME_IN_C = re.compile(
    r"(PERF|PTRACE|SYS|NT|AT|SI|SA|PR|MAP|CLONE|HW|TRAP|CAP|SO|SOL|MSG|AF|SOCK|IPPROTO|SCM|GRND|UIO"
    r"|BPF|SECCOMP|MADV|CLOSE)_\w+"
)
OUR_OWN = {"PERF_REG_SP", "PERF_BREAKPOINT_LENGTH", "TRAP_CODE", "TRAP_ADVANCE"}
REGISTERS = {
    "x86_64": {
        "AUDIT_ARCH": "AUDIT_ARCH_X86_64",
        "PC": "WORD(rip)",
        "SP": "WORD(rsp)",
        "RESULT": "WORD(rax)",
        "SYSCALL_IN_PROGRESS": "WORD(orig_rax)",
        "FS_BASE": "WORD(fs_base)",
        "GS_BASE": "WORD(gs_base)",
        "FRAME_POINTER": "WORD(rbp)",
        "GOROUTINE": "WORD(r14)",
        "PERF_REG_SP": "PERF_REG_X86_SP",
        "DEBUG_REGISTERS_OFFSET": "offsetof(struct user, u_debugreg)",
        "SYSCALL_ARGUMENTS": [f"WORD({name})" for name in ("rdi", "rsi", "rdx", "r10", "r8", "r9")],
        "VECTOR_REGISTER_SETS": ["NT_X86_XSTATE", "NT_PRFPREG"],
    },
    "aarch64": {
        "AUDIT_ARCH": "AUDIT_ARCH_AARCH64",
        "PC": "WORD(pc)",
        "SP": "WORD(sp)",
        "PERF_REG_SP": "PERF_REG_ARM64_SP",
        "VECTOR_REGISTER_SETS": ["NT_ARM_SVE", "NT_PRFPREG"],
    },
}


def offset_in_attr(field):
    return perf.Attr(0)._replace(**{field: 0x5A}).pack().index(0x5A)


def claims():
    """Each C expression, and the value that hwmon takes it to have."""
    for module in (
        perf,
        process,
        procfs,
        ptrace,
        ring,
        arch,
        recovery,
        continuation,
        descriptors,
        rest,
        editor,
        signal_routing,
        trigger_setup,
        hooks,
        trap_signal,
        bpf,
        filters,
        own_filters,
        system_calls,
    ):
        for name, value in vars(module).items():
            if name.startswith("ATTR_"):
                yield f"FLAG({name.removeprefix('ATTR_').lower()})", value
            elif isinstance(value, int) and SAME_NAME_IN_C.fullmatch(name) and name not in OUR_OWN:
                yield name, value
    for number, name in (arch.WAITS | arch.SLEEPS | continuation.TRANSFERS).items():
        yield f"SYS_{name}", number
    for number, (name, _) in reasons.CALLS.items():
        if name != "futex_wait":  # It is newer than Debian 12's headers.
            yield f"SYS_{name}", number
    for field in perf.Attr._fields:
        if field != "flags":
            yield f"offsetof(struct perf_event_attr, {field})", offset_in_attr(field)
    yield "offsetof(struct perf_event_attr, read_format) + 8", offset_in_attr("flags")
    yield "PERF_ATTR_SIZE_VER5", len(perf.Attr(0).pack())
    yield "offsetof(struct perf_event_mmap_page, data_head)", ring.DATA_HEAD_OFFSET
    yield "offsetof(struct perf_event_mmap_page, data_tail)", ring.DATA_HEAD_OFFSET + 8
    for name, expression in REGISTERS[MACHINE].items():
        value = getattr(arch, name)
        yield from zip(expression, value, strict=True) if isinstance(value, tuple) else [(expression, value)]


def test_constants_match_the_headers(build, scratch):
    claimed = [(expression, value % 2**64) for expression, value in claims()]
    prints = "".join(f'printf("%lu\\n", (unsigned long)({expression}));\n' for expression, _ in claimed)
    (scratch / "probe.c").write_text(f"{HEADERS}\nint main(void) {{\n{prints}}}\n")
    actual = map(int, subprocess.check_output([build(scratch / "probe.c")]).split())
    assert [(expression, value) for (expression, _), value in zip(claimed, actual, strict=True)] == claimed
    assert len(claimed) > 100
