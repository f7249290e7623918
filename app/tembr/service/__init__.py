"""The use cases: enrol, identify, verify, gender."""
