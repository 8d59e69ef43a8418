"""Motion tracking: from a file of poses to the task of following them."""
