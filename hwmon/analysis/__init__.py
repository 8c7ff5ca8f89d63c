"""Arithmetic on results, and the advice drawn from them. It measures nothing."""
