SECTIONS {
    . = 0;
    .text : { block = .; *(.text*) *(.rodata*) }
    /DISCARD/ : { *(.eh_frame*) *(.comment) *(.note*) }
}
