"""The parts of `add_layer`."""
