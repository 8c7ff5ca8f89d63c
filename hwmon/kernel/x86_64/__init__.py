"""x86-64. `cpu` says what each name that the architectures share means."""
