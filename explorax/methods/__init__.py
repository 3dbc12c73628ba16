"""One file per method. The registry finds every named agent and bonus in these folders."""
