SECTIONS {
    . = 0;
    .text : { block = .; *(.text*) *(.rodata*) }
    ASSERT(. <= 0xF000, "the code must end before TRIAL_AT")
    /DISCARD/ : { *(.eh_frame*) *(.comment) *(.note*) }
}
