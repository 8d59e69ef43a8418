"""Many worlds of one MuJoCo model: build, step, read, and give each its own parameters."""
