"""Agents for tasks with one state."""
