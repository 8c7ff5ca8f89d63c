# One function for each thing that the planner must notice on x86-64. It is never run.
.macro function name
    .type \name, @function
\name: .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    .globl main
function main
    mov $0, %eax
    ret
end main

# The second instruction of each of these is entered from elsewhere, so no jump fits at the first.
.macro entered name, extra:vararg
function \name
    \extra
    push %rbx
.L\name: pop %rbx
    mov $1, %eax
    mov $1, %edx
    ret
end \name
.endm
entered entered_by_nothing
entered entered_by_a_short_jump
function neighbour
    jmp .Lentered_by_a_short_jump
end neighbour
entered entered_by_a_long_jump
entered entered_by_a_branch
entered entered_by_a_call
entered entered_by_a_pointer
entered entered_by_its_address
entered entered_by_a_table
entered entered_by_a_symbol
    .set second_entry, .Lentered_by_a_symbol
entered entered_by_an_exception, .cfi_lsda 0x1b, .Lhandlers
    .pushsection .gcc_except_table, "a"
.Lhandlers: .byte 0xff, 0xff, 1, 4, 0, 1, .Lentered_by_an_exception - entered_by_an_exception, 0
    .popsection
entered entered_by_a_tracer
    .pushsection .note.stapsdt, "", @note
    .long 8, 24, 3
    .string "stapsdt"
    .quad .Lentered_by_a_tracer, 0, 0
    .popsection
    .fill 300, 1, 0xcc
function far_away
    jz .Lentered_by_a_branch
    call .Lentered_by_a_call
    lea .Lentered_by_its_address(%rip), %rax
    lea .Ltable(%rip), %rax
    jmp .Lentered_by_a_long_jump
end far_away

entered entered_by_chance_bytes
function holds_a_number
    .byte 0x48, 0xb8, 0, 0, 0, 0xe8  # movabs, whose number ends like a call
    .long .Lentered_by_chance_bytes - . - 4
    ret
end holds_a_number

entered held_at_a_last_call
entered read_in_a_loop_after_a_call
function keeps_addresses
    test %edi, %edi
    jz 1f
    lea held_at_a_last_call(%rip), %rbx
    call main
    .nops 3
    .p2align 4
1:  mov (%rbx), %eax
    lea read_in_a_loop_after_a_call(%rip), %rbx
    call main
    .nops 3
    .p2align 4
2:  add (%rbx), %eax
    jnz 2b
    ret
end keeps_addresses

function computes_a_label
    push %rbx
    .cfi_def_cfa_offset 16
    sub $8, %rsp
    .cfi_def_cfa_offset 24
    lea 1f(%rip), %rax
    add %rdi, %rax
    jmp *%rax
1:  inc %eax
    inc %eax
    inc %eax
    mov $1, %ecx
    add $8, %rsp
    .cfi_def_cfa_offset 16
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
end computes_a_label
    .fill 4, 1, 0xcc

function forgets_its_epilogue
    push %rbx
    .cfi_def_cfa_offset 16
    pop %rbx
    jmp *%rdi
end forgets_its_epilogue

function runs_on
    mov $1, %eax
end runs_on
    .p2align 5
function never_returns
    call main
end never_returns

function calls
    mov $1, %edi
    call main
    mov $39, %eax
    syscall
    mov $1, %eax
    ret
end calls

function has_a_string
    lea 1f(%rip), %rdi
    jmp main
1:  .ascii "PQRS\303"
end has_a_string

function jumps_over_data
    jmp 1f
    .byte 0xb0
1:  nop
    mov $1, %eax
    ret
end jumps_over_data

function undecodable
    mov $1, %eax
    ret
    .byte 6
end undecodable

function retpoline
    call 1f
    ud2
1:  mov %rax, (%rsp)
    ret
end retpoline

function restartable
.Lbegin: mov $1, %eax
.Lcommitted: ret
    .byte 0x0f, 0xb9, 0x3d
    .long 0x53053053
.Labort: jmp .Lbegin
end restartable

function leaves_a_handler
    movq $15, %rax
    syscall
end leaves_a_handler

function jumps_oddly
    mov $1, %eax
    jmp *%rsp
end jumps_oddly

function relocated
    movabs $main, %rax
    ret
end relocated

    .p2align 12
    .fill 4093, 1, 0xcc
function across_pages
    mov $1, %eax
    ret
end across_pages

    .section .rodata
    .p2align 2
.Ltable: .long .Lentered_by_a_table - .Ltable
    .data
    .p2align 5
    .quad 0, .Lbegin, .Lcommitted - .Lbegin, .Labort
    .quad .Lentered_by_a_pointer
    .section .note.GNU-stack, "", @progbits

# A loop that runs into the return, with and without padding behind that.
.macro looping name, padding
    .text
    .p2align 6
function \name
    mov $1, %eax
    mov $1, %edx
1:  add $1000, %rax
    cmp %rax, %rdi
    jne 1b
    ret
end \name
    .fill \padding, 1, 0x90
function after_\name
    ret
end after_\name
.endm
looping loop_without_room, 0
looping loop_with_room, 1
