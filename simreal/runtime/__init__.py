"""What runs on the robot's computer. Nothing here imports torch or MuJoCo."""
