SECTIONS {
    . = 0;
    .text : { block = .; *(.text*) *(.rodata*) }
    ASSERT(. <= 0x10000, "the code must end before TABLES_AT")
    /DISCARD/ : { *(.eh_frame*) *(.comment) *(.note*) }
}
