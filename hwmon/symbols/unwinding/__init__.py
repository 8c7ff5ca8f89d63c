"""From a thread's registers and stack to its callers, by the call-frame information of each file."""
