"""What the labelled images say of a model: its losses, their onset, and the classes and slices they hit."""
