"""What threads waited for: its wording, and how a slow call differs from a usual one."""
