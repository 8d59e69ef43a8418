"""External inputs, such as an object's pose, from beside the robot's bus."""
