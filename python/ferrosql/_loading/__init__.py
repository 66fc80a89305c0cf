"""The parts of `Loader` and `Dataset`."""
