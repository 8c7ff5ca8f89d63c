"""Follow the target with ptrace."""
