"""What sets a container or a hardened service apart: its seccomp filters and its namespaces."""
