"""What users would run in place of flows to solve (R′), and how an answer is judged."""
