"""Intrinsic rewards, for any learner that takes a bonus."""
