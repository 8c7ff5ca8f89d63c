/* Calls an empty function as often as its argument says. session/engine_probe.py tries the engines on it. */

    .globl function_entry, function_return

1:  call 2f
    dec %edi
    jnz 1b
    ret

2:
function_entry:
    nop
function_return:
    ret
