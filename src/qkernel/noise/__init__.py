"""From a description of noise to native circuits and their channels."""
