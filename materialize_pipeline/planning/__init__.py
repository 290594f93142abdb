"""What is due: a snapshot of the stores, and a pure planner."""
