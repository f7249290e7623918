"""Live calls: verifying, identifying and enrolling while someone talks."""
