"""Tagged output folders, manifests, Markdown and plot style."""
