"""Tasks, the environments that run them, and their Gymnasium adapters."""
