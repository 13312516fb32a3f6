"""What answers: tasks, the memory, the estimator, and one prediction."""
