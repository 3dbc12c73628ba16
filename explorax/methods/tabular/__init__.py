"""Agents for tasks with finitely many states."""
