"""What a check costs beyond the model's own time. docs/speed.md has the method and the figures."""
