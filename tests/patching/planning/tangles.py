"""Random x86-64 programs of tiny blocks, where little room is left for jumps.

%rax gathers a hash of the path taken. Branches lead forward only, so every function ends.
"""

import random

_WORK = (
    "cltq",
    "inc %eax",
    "bswap %eax",
    "rol $7, %rax",
    "adc $77, %rax",  # The carry is live across any probe.
    "xor seed(%rip), %rax",
    "addl $3, seed(%rip)",
    "imul $0x9e3779b, seed(%rip), %ecx; add %rcx, %rax",
    "mov %rax, -120(%rsp); not %eax; add -120(%rsp), %eax",
    "movabs $0x9e3779b97f4a7c15, %rcx; imul %rcx, %rax",
    "nop",
)


def _ending(choose, label, later, callee):
    """One way to end a block. `later` are the labels that it may go to."""
    one, other = choose(later), choose(later)
    endings = [
        "",
        "ret",
        "ret; .p2align 3",
        f"test $1, %al; jz {label}r; rol $3, %rax; {label}r: ret",
        f"jmp {one}",
        f"jmp {one}; .p2align 4",
        *[f"test ${choose([1, 2, 4, 8])}, %al; jnz {one}"] * 4,
        f"cmp $99, %al; jb {one}",
        f"mov %eax, %ecx; and $1, %ecx; jrcxz 1f; jmp {one}; 1:",
        "test $2, %al; jz 1f; lock; 1: incl seed(%rip)",
        "push %rax; mov $110, %eax; syscall; pop %rax; xor %ecx, %ecx",
        f"""mov %eax, %ecx; and $1, %ecx; lea {label}t(%rip), %rdx; movslq (%rdx,%rcx,4), %rcx
            add %rdx, %rcx; jmp *%rcx
            .pushsection .rodata; .p2align 2
            {label}t: .long {one} - {label}t, {other} - {label}t; .popsection""",
        f"""mov %eax, %ecx; and $1, %ecx; lea {label}t(%rip), %rdx; jmp *(%rdx,%rcx,8)
            .pushsection .data; .p2align 3; {label}t: .quad {one}, {other}; .popsection""",
    ]
    if callee:
        pointer = f".pushsection .data; .p2align 3; {label}p: .quad {callee}; .popsection"
        endings += [
            *[f"call {callee}"] * 2,
            f"jmp {callee}",
            f"lea {callee}(%rip), %rcx; call *%rcx",
            f"lea {callee}(%rip), %r12; push %r12; call *(%rsp); pop %rcx",
            f"lea {callee}(%rip), %rcx; mov %rcx, -8(%rsp); call *-8(%rsp)",
            f"lea {callee}(%rip), %rcx; mov %rcx, -16(%rsp); jmp *-16(%rsp)",
            f"lea {label}p(%rip), %r12; notrack jmp *(%r12)\n{pointer}",
            f"{choose(['call', 'jmp'])} *{label}p(%rip)\n{pointer}",
        ]
    return choose(endings)


def program(seed, functions=150):
    """In groups of five, a function may call those after it, and jump into their middle."""
    generator = random.Random(seed)
    choose, lines = generator.choice, [".text"]
    labels = [[f".Lf{f}b{b}" for b in range(generator.randint(2, 9))] for f in range(functions)]
    for number, own in enumerate(labels):
        others = range(number + 1, number // 5 * 5 + 5)
        lines += [f".p2align {choose([0, 0, 4])}", f".type f{number}, @function", f"f{number}:"]
        for index, label in enumerate(own):
            lines += [f"{label}:", *(choose(_WORK) for _ in range(choose([0, 1, 1, 2, 4])))]
            later = own[index + 1 :] * 4 + [choose(labels[f]) for f in others[:1]]
            callee = others and f"f{choose(others)}"
            lines.append("ret" if label == own[-1] else _ending(choose, label, later, callee))
        lines.append(f".size f{number}, . - f{number}")
    calls = "\n".join(f"imul $0x2545f491, %rax; ror $17, %rax; call f{number}" for number in range(functions))
    return (
        "\n".join(lines)
        + f"""
        .globl main; .type main, @function
        main: push %rbx; push %r12; push %rbp; mov $8, %ebx; mov $1, %eax
        2: {calls}
        dec %ebx; jnz 2b
        lea format(%rip), %rdi; mov %rax, %rsi; mov seed(%rip), %rdx; xor %eax, %eax; call printf@PLT
        pop %rbp; pop %r12; pop %rbx; xor %eax, %eax; ret
        .size main, . - main
        .data; seed: .quad {seed}; format: .string "%lx %lx\\n"
        .section .note.GNU-stack, "", @progbits
    """
    )
