"""From what a user asks for to cells, blocks and stored results."""
