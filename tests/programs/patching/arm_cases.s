// One function for each thing that the planner must notice on arm64. It is never run.
.macro function name
    .type \name, @function
\name:
.endm
.macro end name
    .size \name, . - \name
.endm

    .globl main
function main
    bti c
    svc 0
    ret
end main

function atomic
    mov x3, x0
1:  ldaxr w1, [x3]
    cbz w1, 2f
    add w1, w1, 1
    stlxr w2, w1, [x3]
    cbnz w2, 1b
    ret
2:  ret
end atomic

function has_a_literal
    ldr x0, 1f
    ret
1:  .quad 0xd65f03c0
end has_a_literal

function leaves_a_handler
    mov x8, 139
    svc 0
end leaves_a_handler

    .section .note.GNU-stack, "", @progbits
