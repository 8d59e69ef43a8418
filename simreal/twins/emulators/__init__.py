"""The device's end of each bus, with MuJoCo behind it. Each is named for its driver, with a codec of its own."""
