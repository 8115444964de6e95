"""What a grader's output is worth."""
