/* Calls an empty function as often as its argument says. session/engine_probe.py tries the engines on it. */

    .globl function_entry, function_return

    mov x1, x30
1:  bl 2f
    subs x0, x0, 1
    b.ne 1b
    ret x1

2:
function_entry:
    nop
function_return:
    ret
