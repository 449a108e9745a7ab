"""Matrix product states, for wide circuits whose entanglement stays local."""
