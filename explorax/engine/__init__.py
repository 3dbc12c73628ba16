"""The compiled run loop, and the host code that feeds it blocks of seeds."""
